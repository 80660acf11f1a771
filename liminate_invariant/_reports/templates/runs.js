// Hides the rows and runs that lack any of the typed words. Without scripts, all stay shown.
const box = document.getElementById("filter");
box.parentElement.hidden = false;
box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/);
  for (const section of document.querySelectorAll(".filtered")) {
    const items = [...section.querySelectorAll(".item")];
    for (const item of items) {
      const text = item.textContent.toLowerCase();
      item.hidden = !words.every(word => text.includes(word));
    }
    section.querySelector(".nothing").hidden = items.some(item => !item.hidden);
  }
});
