// The Undo and Redo buttons. Streamlit coalesces rapid clicks on its buttons, so these send a cumulative count.

let clickCount = { session: null, net: 0 };

function mountUndo({ data, parentElement, setStateValue }) {
  if (clickCount.session !== data.session) clickCount = { session: data.session, net: 0 };
  const row = parentElement.querySelector(".cc-undo") ?? createElement("div", "cc-undo", parentElement);
  for (const [index, { label, delta, title, disabled }] of data.buttons.entries()) {
    const onclick = () => {
      clickCount = { ...clickCount, net: clickCount.net + delta };
      setStateValue("count", clickCount);
    };
    Object.assign(row.children[index] ?? createElement("button", "", row, label), { title, disabled, onclick });
  }
}
