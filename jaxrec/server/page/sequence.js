import { button, card, chips, columns, el, note, picker, ranking, redraw } from "./parts.js";

export function sequence(run) {
  const [history, wanted] = [[], []];
  const [historyRow, wantedRow, list] = [el("div.row"), el("div.row"), el("div.result")];
  const add = (chosen) => (one) => {
    if (chosen === history || !chosen.some(({ id }) => id === one.id)) chosen.push(one);
    refresh();
  };
  const watch = (item) =>
    button(".minor", "Add", () => run.busy || add(history)(item), { "aria-label": `Add ${item.title} to the history` });

  function refresh() {
    chips(historyRow, history, refresh);
    chips(wantedRow, wanted, refresh);
    const [items, attributes] = [history, wanted].map((chosen) => chosen.map(({ id }) => id));
    run.update(
      () => run.post("recommend", { items, attributes, explain: true }),
      (answer) => redraw(list, ranking(answer.items, (score) => score.toFixed(2), watch)),
    );
  }

  const wishes = card("Wanted now", picker(run, "attributes", "Add an attribute", add(wanted)), wantedRow,
    note("A preference, not a filter."));
  run.search("attributes", "", 1).then((found) => (wishes.hidden = !found.length), run.fail);
  refresh();
  return columns(
    [card("History", picker(run, "items", "Add an item", add(history)), historyRow, note("Oldest first.")), wishes],
    card("Next", list),
  );
}
