import { button, card, columns, el, note, ranking } from "./parts.js";

const percent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;

function bubble({ role, text }, spans = []) {
  const letters = [...text]; // Spans count code points.
  const part = (start, end) => letters.slice(start, end).join("");
  const marked = spans.flatMap(({ start, end, name }, index) => [
    part(spans[index - 1]?.end ?? 0, start),
    el("mark", { title: name }, part(start, end)),
  ]);
  return el(`li.${role}`, {}, marked, part(spans.at(-1)?.end ?? 0));
}

function bars(weights) {
  if (!weights.length) return note("Nothing has been recognised yet.");
  return el("ul.weights", {}, weights.map(({ name, weight }) =>
    el("li", {}, name, el("div.bar", { style: { width: `${100 * weight}%` } }), el("span.figure", {}, percent(weight)))));
}

export function dialogue(run) {
  let turns = [];
  const chat = el("ol.chat", { "aria-live": "polite", "aria-label": "Messages", tabindex: 0 });
  const [list, weighed] = [el("div.result"), el("div.result")];
  const input = el("input", { "aria-label": "Your message", placeholder: "I loved…", autocomplete: "off" });

  function add(node) {
    chat.append(node);
    chat.scrollTop = chat.scrollHeight;
    return node;
  }
  async function ask(asked) {
    const [answer, { weights }] = await Promise.all([
      run.post("recommend", { turns: asked, k: 8, explain: true }),
      run.post("mentions", { turns: asked }),
    ]);
    // A run without a generator offers its best item, so that the list moves on.
    const [best] = answer.items;
    const text = answer.reply ?? (best ? `How about ${best.title}?` : "I have nothing more to suggest.");
    const all = [...asked, { role: "assistant", text, items: answer.named ?? (best ? [best.id] : []) }];
    return { all, weights, items: answer.items, spans: (await run.post("mentions", { turns: all.slice(-2) })).spans };
  }
  async function send(event) {
    event.preventDefault();
    const said = { role: "user", text: input.value.trim() };
    if (!said.text || run.busy) return;
    input.value = "";
    const mine = add(bubble(said));
    const answered = await run.update(() => ask([...turns, said]), ({ all, weights, items, spans }) => {
      turns = all;
      mine.replaceChildren(...bubble(said, spans[0]).childNodes);
      add(bubble(all.at(-1), spans[1]));
      list.replaceChildren(ranking(items, percent));
      weighed.replaceChildren(bars(weights));
    });
    if (!answered) (mine.remove(), (input.value ||= said.text));
  }
  function restart() {
    turns = [];
    chat.replaceChildren();
    weighed.replaceChildren(bars([]));
    run.update(() => run.post("recommend", { k: 8, reply: false }), ({ items }) => list.replaceChildren(ranking(items, percent)));
  }

  restart();
  const form = el("form.row", { onsubmit: send }, input, el("button.main", {}, "Send"));
  const foot = el("div.row.spread", {}, note("What it recognises is marked."), button(".minor", "Start again", restart));
  return columns(
    [card("Conversation", chat, form, foot), card("How much each mention weighs", weighed)],
    card("Ranked items", list),
  );
}
