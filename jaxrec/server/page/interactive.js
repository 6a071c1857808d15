import { button, card, chips, columns, el, note, picker, ranking } from "./parts.js";

const drawn = (path) => path.replace(/ -\[(.+?)\]-> | <-\[(.+?)\]- /g, (_, to, from) => (to ? ` →\u00a0${to}\u00a0→ ` : ` ←\u00a0${from}\u00a0← `));

export function interactive(run) {
  const [liked, disliked] = [[], []];
  const [likedRow, dislikedRow] = [el("div.row"), el("div.row")];
  const [offer, later] = [el("div.result", { "aria-live": "polite" }), el("div.result")];
  let shown = null;

  function judge(item, verdicts) {
    for (const list of [liked, disliked]) {
      const at = list.findIndex(({ id }) => id === item.id);
      if (at >= 0) list.splice(at, 1);
    }
    verdicts.push(item);
    refresh();
  }
  function show({ items }) {
    const [first, ...rest] = items.map((item) => ({ ...item, because: item.because.map(drawn) }));
    shown = first;
    const path = first?.because[0] ?? (liked.length ? "No short path leads here from a like." : "Like something to see the path from it.");
    offer.replaceChildren(...(first ? [el("p.large", {}, first.title), note(path)] : [ranking([])]));
    later.replaceChildren(ranking(rest, (score) => score.toFixed(2)));
  }
  function refresh() {
    chips(likedRow, liked, refresh);
    chips(dislikedRow, disliked, refresh);
    const ids = (list) => list.map(({ id }) => id);
    run.update(() => run.post("recommend", { items: ids(liked), disliked: ids(disliked), k: 7, explain: true }), show);
  }
  const verdict = (kind, label, verdicts) => button(kind, label, () => shown && !run.busy && judge(shown, verdicts));
  const restart = () => ((liked.length = disliked.length = 0), refresh());

  refresh();
  return columns(
    [
      card("How about", offer, el("div.row", {}, verdict(".main", "Like", liked), verdict("", "Dislike", disliked), button("", "Start again", restart))),
      card("Liked", likedRow, picker(run, "items", "Add one that you like", (item) => judge(item, liked))),
      card("Disliked", dislikedRow, picker(run, "items", "Add one that you dislike", (item) => judge(item, disliked))),
    ],
    card("Runners-up", later),
  );
}
