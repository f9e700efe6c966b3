// What every script of the page uses. The scripts are joined into one module, in order.

/** What the page was built with: `facts` on the model, and in an offline page the model itself. */
const embedded = JSON.parse(document.getElementById("embedded").textContent);

/** An error whose message is written for the reader of the page. */
class Problem extends Error {}

const byId = (id) => document.getElementById(id);

/** Make an element from "tag.class". Strings among the children become text, never markup. */
function make(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child));
  return element;
}

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Let the browser draw, and handle a click on Stop. Timers would slow down in a hidden tab. */
function breathe() {
  return new Promise((resolve) => {
    const channel = new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(null);
  });
}
