// Light or dark: the system's choice, until the operator makes one.

const THEME = "backstay.theme";
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function restoreTheme() {
  root.dataset.theme = localStorage.getItem(THEME) ?? "system";
}

export function otherTheme() {
  const { theme } = root.dataset;
  const dark = theme === "system" ? systemIsDark.matches : theme === "dark";
  return dark ? "light" : "dark";
}

export function switchTheme() {
  localStorage.setItem(THEME, otherTheme());
  restoreTheme();
}
