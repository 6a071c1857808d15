// What the views are made of. Text reaches the page only as text nodes.

export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else node.setAttribute(key, value);
  }
  node.append(...children.flat().filter((child) => child != null));
  return node;
}

export const button = (kind, label, onclick, more = {}) =>
  el(`button${kind}`, { type: "button", onclick, ...more }, label);

export const card = (title, ...children) =>
  el("section", { "aria-label": title }, el("h2", {}, title), ...children);

export const columns = (left, right) =>
  el("div.columns", {}, el("div.stack", {}, left), el("div.stack", {}, right));

export const note = (text) => el("p.quiet", {}, text);

export async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

/** One run's requests, with their waiting and their errors shown. */
export class Run {
  #latest = 0;
  #waiting = el("p", { role: "status" });
  #error = el("p", { role: "alert" });

  constructor({ name, model }) {
    Object.assign(this, { name, model });
    this.root = el("div", {}, el("div.status", {}, this.#waiting, this.#error));
  }

  post = (path, fields) => call(path, { run: this.name, ...fields });

  search = async (kind, q, k = 8) =>
    (await call(`search?${new URLSearchParams({ run: this.name, kind, q, k })}`)).found;

  fail = (error) => (this.#error.textContent = error.message);

  get busy() {
    return this.root.ariaBusy === "true";
  }

  /** Shows what `ask` gives, unless something newer has been asked since. False if it failed. */
  async update(ask, show) {
    const number = ++this.#latest;
    const timer = setTimeout(() => number === this.#latest && (this.#waiting.textContent = "Working…"), 200);
    this.root.ariaBusy = "true";
    this.#error.textContent = "";
    try {
      const answer = await ask();
      if (number === this.#latest) show(answer);
      return true;
    } catch (error) {
      if (number !== this.#latest) return true;
      this.fail(error);
      return false;
    } finally {
      clearTimeout(timer);
      if (number === this.#latest) [this.root.ariaBusy, this.#waiting.textContent] = ["false", ""];
    }
  }
}

let pickers = 0;

/** A search box. With `keep`, it goes on showing the choice. */
export function picker(run, kind, label, onpick, keep = false) {
  const id = `options-${pickers++}`;
  const list = el("ul", { id, role: "listbox", "aria-label": label, hidden: "" });
  const input = el("input", {
    role: "combobox", "aria-controls": id, "aria-expanded": "false", "aria-autocomplete": "list",
    autocomplete: "off", maxlength: 200, placeholder: "Search…",
  });
  let [found, active, latest, chosen, searching] = [[], 0, 0, "", null];

  function open(is) {
    [list.hidden, input.ariaExpanded] = [!is, String(is)];
    if (is && found.length) input.setAttribute("aria-activedescendant", `${id}-${active}`);
    else input.removeAttribute("aria-activedescendant");
  }
  function close() {
    latest++; // A search that is still under way would open it again.
    open(false);
  }
  function draw() {
    const options = found.map((one, index) =>
      el("li", { id: `${id}-${index}`, role: "option", "aria-selected": index === active, onclick: () => pick(one) }, one.title));
    list.replaceChildren(...(found.length ? options : [el("li.quiet", {}, "Nothing matches.")]));
    open(document.activeElement === input);
  }
  function show(one) {
    input.value = chosen = keep ? one.title : "";
  }
  function pick(one) {
    show(one);
    close();
    onpick(one);
  }
  function search() {
    const number = ++latest;
    searching = run.search(kind, input.value === chosen ? "" : input.value).then((answer) => {
      if (number !== latest) return;
      [found, active] = [answer, 0];
      run.fail({ message: "" });
      draw();
    }, (error) => ((found = []), open(false), run.fail(error)));
  }

  input.addEventListener("input", search);
  input.addEventListener("click", search);
  input.addEventListener("focus", () => input.select());
  input.addEventListener("blur", () => ((input.value = chosen), close()));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
  input.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (list.hidden || !found.length) return search();
      active = (active + step + found.length) % found.length;
      draw();
    }
    if (event.key === "Escape") close();
    if (event.key === "Enter" && !event.isComposing) {
      await searching;
      if (!list.hidden && found.length) pick(found[active]);
    }
  });
  return Object.assign(el("div.picker", {}, el("label", {}, label, input), list), { show });
}

/** Draws `chosen` in `row`, each as a button that takes it out. */
export function chips(row, chosen, onchange) {
  row.replaceChildren(...chosen.map((one, index) =>
    button(".chip", one.title, () => {
      chosen.splice(index, 1);
      onchange();
      (row.children[index] ?? row.lastChild ?? row.closest(".columns").querySelector("input")).focus();
    }, { "aria-label": `Remove ${one.title}` })));
}

/** If a button in `node` had the focus, the one that takes its place gets it. */
export function redraw(node, content) {
  const at = [...node.querySelectorAll("button")].indexOf(document.activeElement);
  node.replaceChildren(content);
  node.querySelectorAll("button")[at]?.focus();
}

export function ranking(items, figure, action = () => null) {
  if (!items.length) return note("Nothing is left to recommend.");
  return el("ol.ranking", {}, items.map((item) =>
    el("li", {},
      el("div", {}, item.title, item.because?.length ? el("small", {}, item.because.join(" · ")) : null),
      el("span.figure", {}, figure(item.score)),
      action(item))));
}
