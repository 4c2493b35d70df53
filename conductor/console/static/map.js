// The map by keyboard. Tab stops at each domain, as there may be thousands of hosts; arrows go on to those.

const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

addEventListener("keydown", (event) => {
  const map = event.target.closest(".map");
  if (!map || !STEPS[event.key] || event.altKey || event.metaKey) return;
  const links = [...map.querySelectorAll("a")];
  links[links.indexOf(event.target) + STEPS[event.key]]?.focus();
  event.preventDefault();
});
