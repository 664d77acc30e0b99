// What every page has: forms that call the API, parts that stay fresh, the theme and the keys.
import "./forms.js";
import "./fresh.js";

document.querySelector("[data-theme-switch]").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  document.cookie = `batchgate_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const search = document.querySelector("[type=search]");
  if (key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  } else if (target.matches("[role=button]") && (key === " " || (key === "Enter" && !target.matches("a")))) {
    event.preventDefault();
    target.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
  } else if (key === "Escape") {
    closeMenus();
  }
});

document.addEventListener("click", ({ target }) => target.closest(".menu summary") || closeMenus());

function closeMenus() {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
}
