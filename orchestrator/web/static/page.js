// Every page works without this. It adds local times, live updates, confirmations and previews.
"use strict";

const FORMATS = {
  moment: { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  day: { day: "numeric", month: "short" },
};
const main = document.querySelector("main");
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

function localiseTimes(root) {
  for (const element of root.querySelectorAll("[data-local]")) {
    const moment = new Date(element.getAttribute("datetime"));
    const year = moment.getFullYear() === new Date().getFullYear() || element.dataset.local === "day" ? undefined : "numeric";
    if (element.localName === "time") element.title = element.textContent;
    const text = moment.toLocaleString("en-GB", { ...FORMATS[element.dataset.local], year });
    element.textContent = text.replace(/^(\w+),/, "$1") + (element.dataset.suffix ?? "");
  }
}

// Changes only what differs, so that focus, selection, open menus and typed text all stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  olds.slice(freshes.length).forEach((node) => node.remove());
  freshes.forEach((node, index) => (olds[index] ? patch(olds[index], node) : old.append(node)));
}

async function refresh() {
  const response = await fetch(location.href).catch(() => null);
  if (response?.redirected || response?.status === 404) return location.reload();
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (!response?.ok) return;
  const page = parse(await response.text());
  localiseTimes(page);
  for (const part of document.querySelectorAll("[data-live]")) patch(part, page.getElementById(part.id));
  document.title = page.title;
  main.dataset.refresh = page.querySelector("main").dataset.refresh;
}

async function keepFresh() {
  while (Number(main.dataset.refresh)) {
    await new Promise((wake) => setTimeout(wake, main.dataset.refresh));
    if (!document.hidden) await refresh().catch(() => (document.getElementById("offline").hidden = false));
  }
}

function previewCron(form) {
  let latest;
  form.addEventListener("input", async () => {
    const url = (latest = new URL(form.dataset.preview, location.href));
    for (const name of ["cron", "timezone"]) url.searchParams.set(name, form.elements[name].value);
    const response = await fetch(url);
    const html = await response.text();
    if (url === latest && response.ok && !response.redirected) {
      document.getElementById("preview").replaceChildren(...parse(html).body.childNodes);
    }
  });
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = form.dataset.confirm;
  // A second press would start a second run.
  if (form.ariaBusy || (question && !confirm(question))) event.preventDefault();
  else if (form.getAttribute("method") === "post") form.ariaBusy = "true";
});

addEventListener("pageshow", () => [...document.forms].forEach((form) => (form.ariaBusy = null)));

document.addEventListener("click", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (menu && !menu.firstElementChild.contains(event.target)) menu.open = false;
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (menu && event.key === "Escape") {
    menu.open = false;
    menu.firstElementChild.focus();
  }
});

localiseTimes(document);
document.querySelectorAll("form[data-preview]").forEach(previewCron);
keepFresh();
