// Text only ever becomes a text node here, so nothing that a user wrote can become markup.
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

export const grouped = (number) => number.toLocaleString("en-US");

export const count = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

let hiding;

export function toast(message, seconds = 5) {
  const box = document.getElementById("toast");
  box.hidden = false;
  box.textContent = message;
  clearTimeout(hiding);
  hiding = setTimeout(() => (box.hidden = true), seconds * 1000);
}
