import { button, card, columns, el, note, picker, ranking } from "./parts.js";

/** Each word is shaded by its local times its mutual attention, within its own document. */
function heatMap({ words, local, mutual }) {
  if (!words.length) return note("There is no training review to read.");
  const heat = local.map((weight, at) => weight * mutual[at]);
  const [low, high] = [Math.min(...heat), Math.max(...heat)];
  return el("p.document", {}, words.flatMap((word, at) => [
    el("span", {
      title: `local ${local[at].toFixed(2)}, mutual ${mutual[at].toFixed(2)}`,
      style: { "--level": (0.9 * ((heat[at] - low) / (high - low || 1)) ** 2).toFixed(2) },
    }, word),
    " ",
  ]));
}

export function rating(run) {
  const chosen = {};
  const [verdict, best] = [el("div.result", { "aria-live": "polite" }), el("div.result")];
  const documents = { user: el("div.result"), item: el("div.result") };
  const choose = (side) => (one) => ((chosen[side] = one), pickers[side].show(one), refresh());
  const pickers = {
    user: picker(run, "users", "User", choose("user"), true),
    item: picker(run, "items", "Item", choose("item"), true),
  };
  const reads = run.model === "daml";
  let ranked = null; // The user whom `best` is for.

  async function ask() {
    const user = (chosen.user ??= (await run.search("users", "", 1))[0]);
    const top = ranked === user ? null : (await run.post("recommend", { user: user.id, k: 5 })).items;
    const item = (chosen.item ??= top?.[0] ?? (await run.search("items", "", 1))[0]);
    const pair = { user: user.id, item: item.id };
    const [{ predictions }, attention] = await Promise.all([run.post("predict", { pairs: [pair] }), reads && run.post("attention", pair)]);
    return { user, item, top, attention, value: predictions[0] };
  }
  function show({ user, item, top, attention, value }) {
    if (!verdict.hasChildNodes()) (pickers.user.show(user), pickers.item.show(item));
    verdict.replaceChildren(el("p.large", {}, value.toFixed(2)), note(`The rating that ${user.title} would give ${item.title}.`));
    const open = (one) => button(".minor", "Show", () => choose("item")(one), { "aria-label": `Show ${one.title}` });
    if (top) best.replaceChildren(ranking(top, (score) => score.toFixed(2), open));
    ranked = user;
    if (attention) for (const side of ["user", "item"]) documents[side].replaceChildren(heatMap(attention[side]));
  }
  const refresh = () => run.update(ask, show);

  refresh();
  const legend = () => note("The stronger the shade, the more attention a word gets.");
  return el("div.stack", {},
    columns(card("Prediction", pickers.user, pickers.item, verdict), card("Best for this user", best)),
    reads ? columns(card("The user's reviews", documents.user, legend()), card("The item's reviews", documents.item, legend())) : null);
}
