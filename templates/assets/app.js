// Conveniences only: every page works without this file.
"use strict";

const root = document.documentElement;
root.classList.add("scripted");
try {
  root.dataset.theme = localStorage.theme ?? "";
} catch {
  // Storage can be blocked; the system's theme then applies.
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.theme = root.dataset.theme;
}

async function copy(button) {
  const command = button.previousElementSibling;
  let copied = true;
  try {
    await navigator.clipboard.writeText(command.textContent);
  } catch {
    // Plain HTTP on another host has no clipboard API.
    getSelection().selectAllChildren(command);
    copied = document.execCommand("copy");
  }
  button.firstChild.textContent = copied ? "Copied" : "Selected";
  setTimeout(() => (button.firstChild.textContent = "Copy"), 2000);
}

addEventListener("click", ({ target }) => {
  if (target.closest("[data-theme-switch]")) switchTheme();
  if (target.closest("[data-copy]")) copy(target.closest("[data-copy]"));
  for (const pop of document.querySelectorAll(".pop[open]")) pop.open = pop.contains(target);
});

addEventListener("keydown", ({ key }) => {
  const pop = document.querySelector(".pop[open]");
  if (key === "Escape" && pop) {
    pop.open = false;
    pop.querySelector("summary").focus();
  }
});

// A scan or a plan that is under way redraws itself in place, keeping the focus and telling screen readers.
async function follow(announcer, delay) {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  await new Promise((wake) => setTimeout(wake, delay));
  try {
    const html = await (await fetch(live.dataset.live)).text();
    const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
    if (!fresh) return location.assign(live.dataset.live);
    if (fresh.outerHTML !== live.outerHTML) {
      const controls = (part) => [...part.querySelectorAll("a, button")];
      const focused = controls(live).find((control) => control === document.activeElement);
      live.replaceWith(fresh);
      controls(fresh).find((control) => control.textContent === focused?.textContent)?.focus({ preventScroll: true });
      const news = fresh.querySelector("[data-announce]").textContent;
      if (announcer.textContent !== news) announcer.textContent = news;
    }
  } catch {
    // The dashboard may be restarting: keep trying.
  }
  follow(announcer, Math.min(delay * 1.2, 3000));
}

addEventListener("DOMContentLoaded", () => {
  const announcer = Object.assign(document.createElement("p"), { className: "unseen", role: "status" });
  follow(document.body.appendChild(announcer), 400);
});
