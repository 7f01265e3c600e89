// The text inputs in a table's first column, each of which sends a rename command.
// The table is rebuilt as results arrive, so the inputs are reused in order to keep their text and focus.

class NameInputs {
  #inputs = new Map();
  #previousInputs = new Map();
  #isRebuilding = false;

  // Call `buildTable`, which obtains each input from `getInput`, and then restore the focus.
  rebuildTable(buildTable) {
    const focused = document.activeElement;
    this.#previousInputs = this.#inputs;
    this.#inputs = new Map();
    this.#isRebuilding = true;
    buildTable();
    if (this.#inputs.values().some((input) => input === focused)) focused.focus({ preventScroll: true });
    this.#isRebuilding = false;
  }

  getInput(command) {
    const label = `Name of ${command.keys.join(", ")}`;
    const id = this.#inputs.has(label) ? `${label} ${command.name}` : label;
    const input = this.#previousInputs.get(id) ?? this.#createInput(label);
    if (input.command?.name !== command.name) input.value = input.sentValue = command.name;
    input.command = command;
    input.oninput();
    this.#inputs.set(id, input);
    return input;
  }

  #createInput(ariaLabel) {
    const input = Object.assign(createElement("input", "cc-name"), { ariaLabel, placeholder: "name…", spellcheck: false });
    const sendName = () => {
      if (this.#isRebuilding || input.value === input.sentValue) return;
      input.sentValue = input.value;
      connection.sendCommand({ ...input.command, to: input.value });
    };
    input.onclick = (event) => event.stopPropagation();
    // Mark text that differs from the row's name, such as a rejected name.
    input.oninput = () => input.classList.toggle("cc-unsaved", input.value.trim() !== input.command.name);
    input.onblur = sendName;
    input.onkeydown = ({ key }) => {
      if (key === "Enter") sendName();
      if (key === "Escape") input.value = input.sentValue = input.command.name;
      input.oninput();
    };
    return input;
  }
}
