// A click on a layer's bar, or its choice in the list, shows its values.

for (const card of document.querySelectorAll(".layers")) {
  const list = card.querySelector("select");
  const choose = (node) => {
    list.value = node;
    for (const panel of card.querySelectorAll("[data-panel]")) panel.hidden = panel.dataset.panel !== node;
    for (const each of card.querySelectorAll("[data-layer]")) each.classList.toggle("chosen", each.dataset.layer === node);
  };
  card.addEventListener("click", ({ target }) => {
    const picked = target.closest("[data-layer]");
    if (picked) choose(picked.dataset.layer);
  });
  list.addEventListener("change", () => choose(list.value));
  choose(list.value);
}
