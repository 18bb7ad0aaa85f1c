// Tables for spreadsheets, in which a client's text must never run as a formula.

// Some spreadsheets also split a line at a semicolon or a tab, whatever the quotes say.
const FORMULA = /(^|[;\t\r\n])(?=[\s"]*[=+\-@＝＋－＠])/g;

const cell = (value) =>
  typeof value === "string"
    ? `"${value.replace(FORMULA, "$1'").replaceAll('"', '""')}"`
    : (value ?? "");

export function download(name, columns, rows) {
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("");
  // Without the mark at the start, Excel does not read it as UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
