import { dialogue } from "./dialogue.js";
import { interactive } from "./interactive.js";
import { Run, call, el } from "./parts.js";
import { rating } from "./rating.js";
import { sequence } from "./sequence.js";

const VIEWS = {
  dialogue: [dialogue, "Say what you like, and it replies with suggestions."],
  sequence: [sequence, "Pick a history and what is wanted now, and see what comes next."],
  interactive: [interactive, "Like or dislike each suggestion, and it chooses the next."],
  rating: [rating, "Pick a user and an item, and see the rating that it expects."],
};
const [nav, main] = ["nav", "main"].map((name) => document.querySelector(name));

try {
  const { runs } = await call("health");
  const links = runs.map(({ name }) => el("a", { href: `#${encodeURIComponent(name)}` }, name));
  const views = [];
  const show = () => {
    const index = Math.max(links.findIndex((link) => link.hash === location.hash), 0);
    if (!views[index]) {
      const [run, [view, about]] = [new Run(runs[index]), VIEWS[runs[index].task]];
      run.root.append(el("p.about", {}, about, run.model === run.name ? null : ` The model is ${run.model}.`), view(run));
      views[index] = run.root;
    }
    links.forEach((link, at) => (link.ariaCurrent = at === index ? "page" : null));
    document.title = `${runs[index].name} · jaxrec`;
    main.replaceChildren(views[index]);
  };
  nav.append(...links);
  addEventListener("hashchange", show);
  show();
} catch (error) {
  main.replaceChildren(el("p", { role: "alert" }, error.message));
}
