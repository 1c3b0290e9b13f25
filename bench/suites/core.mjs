// Appends, loads and turns on SQLite, beside the floor.
import { sqlite } from "../harness/databases.mjs";
import { comparisonCells, printPeakMemory, printTable } from "../harness/report.mjs";
import { againstFloor, warmUpStores } from "../workloads/against-floor.mjs";
import { images, nonLatin, shortChat, toolHeavy } from "../workloads/content.mjs";
import { diskCells } from "../workloads/disk.mjs";
import { OPERATIONS, SIZES } from "../workloads/operations.mjs";

const OTHER_CONTENT = {
  "short chat": shortChat,
  "tool-heavy JSON": toolHeavy,
  "non-Latin": nonLatin,
  images,
};

function targetFor({ operation, size, durability }) {
  if (operation === "append") return { atMost: durability === "full" ? 1.5 : 2.5 };
  if (operation === "cold load") return { atMost: size === 2000 ? 1.7 : 1.3 };
  // At "full", two syncs are most of a turn for any store, so the target is set without them.
  if (operation === "turn" && durability === "normal") {
    return { atMost: { 20: 1.6, 200: 0.4, 2000: 0.05 }[size] };
  }
}

await warmUpStores(sqlite);
for (const durability of ["normal", "full"]) {
  const rows = [];
  for (const operation of Object.keys(OPERATIONS)) {
    for (const size of SIZES) {
      const work = { operation, size, durability };
      const cells = comparisonCells(await againstFloor(sqlite, work), targetFor(work));
      rows.push({ Work: operation, Messages: size, ...cells });
    }
  }
  printTable(`Messages of 1 KB, durability "${durability}"`, rows);
}

const contentRows = [];
for (const [name, content] of Object.entries(OTHER_CONTENT)) {
  for (const operation of Object.keys(OPERATIONS)) {
    const work = { operation, size: 200, durability: "normal", content };
    const cells = comparisonCells(await againstFloor(sqlite, work), targetFor(work));
    contentRows.push({ Content: name, Work: operation, ...cells });
  }
}
printTable(
  'Other content at 200 messages, durability "normal"',
  contentRows,
  "The targets are those for 1 KB of text. One message in ten has an image, so that append shows in the p99.",
);

const diskRows = [];
for (const turns of [200, 1000]) {
  diskRows.push({ Content: "1 KB", ...(await diskCells(sqlite, { turns }, { atMost: 1.35 })) });
}
for (const [name, content] of Object.entries(OTHER_CONTENT)) {
  diskRows.push({ Content: name, ...(await diskCells(sqlite, { turns: 200, content })) });
}
printTable("Bytes on disk", diskRows);
printPeakMemory();
