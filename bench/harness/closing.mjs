/** Hands `work` something that is being opened, and closes it whatever happens. */
export async function closing(opening, work) {
  const resource = await opening;
  try {
    return await work(resource);
  } finally {
    await resource.close();
  }
}
