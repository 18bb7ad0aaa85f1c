// An approver must see what would really run, so nothing in a text may hide or reorder the rest.

// Controls, format characters, every space but the plain one, and letters that draw nothing.
const HIDDEN = String.raw`[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
const IN_A_LINE = new RegExp(`((?:(?! )${HIDDEN})+)`, "u");
const IN_A_BLOCK = new RegExp(`((?:(?![ \\n\\t])${HIDDEN})+)`, "u");
const SHORT_FORMS = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Splits text into strings that can be shown as they are, and an `{ escape }` for the others. */
export function reveal(text, { multiline }) {
  return text
    .split(multiline ? IN_A_BLOCK : IN_A_LINE)
    .map((piece, index) => (index % 2 ? { escape: [...piece].map(spell).join("") } : piece))
    .filter(Boolean);
}

function spell(character) {
  const hex = character.codePointAt(0).toString(16);
  if (hex.length > 4) return `\\U${hex.padStart(8, "0")}`;
  return SHORT_FORMS[character] ?? `\\u${hex.padStart(4, "0")}`;
}
