export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function median(values) {
  const sorted = ascending(values);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** By nearest rank, so below 100 values it is the largest. */
export const p99 = (values) => ascending(values)[Math.ceil(values.length * 0.99) - 1];

const ascending = (values) => values.toSorted((a, b) => a - b);
