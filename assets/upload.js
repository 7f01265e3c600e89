// The file uploader. The server loads the files only after all have arrived complete.

const MAX_CONCURRENT_UPLOADS = 4;
const MAX_LISTED_FILES = 5;

async function uploadFiles(files, maxBytes, onProgress) {
  const failedNames = [];
  let nextIndex = 1;
  let sentCount = 0;
  const uploadFile = async (index) => {
    const file = files[index];
    const name = encodeURIComponent(file.webkitRelativePath || file.name);
    const { size } = await connection.postRequest(`file/${index}?name=${name}`, file);
    if (size !== file.size) throw new Error(`received ${size} of ${file.size} bytes`);
    onProgress(`${++sentCount} of ${files.length} sent`);
  };
  const oversized = files.find((file) => file.size > maxBytes);
  if (oversized) return `${oversized.name} is larger than the limit of ${maxBytes / 1e6} MB, so nothing was opened.`;
  // Send the first file alone: it starts the upload, and reveals whether the session still exists.
  await uploadFile(0)
    .catch((error) => (error.status === 404 ? connection.renewSession().then(() => uploadFile(0)) : Promise.reject(error)))
    .catch(() => failedNames.push(files[0].name));
  const runWorker = async () => {
    while (nextIndex < files.length) {
      const index = nextIndex++;
      await uploadFile(index).catch(() => failedNames.push(files[index].name));
    }
  };
  await Promise.all(Array.from({ length: MAX_CONCURRENT_UPLOADS }, runWorker));
  if (failedNames.length) {
    const more = failedNames.length > MAX_LISTED_FILES ? ` and ${failedNames.length - MAX_LISTED_FILES} more` : "";
    return `${failedNames.slice(0, MAX_LISTED_FILES).join(", ")}${more} did not arrive, so nothing was opened. Upload again.`;
  }
  onProgress("reading…");
  return connection.postRequest(`upload/${files.length}`).then(() => "", () => UNREACHABLE_MESSAGE);
}

function mountUpload({ data, parentElement }) {
  if (parentElement.querySelector(".cc-upload")) return;
  const dropZone = Object.assign(createElement("label", "cc-upload", parentElement), { title: data.help });
  createElement("b", "", dropZone, data.label);
  const idleText = data.directory ? "" : "or drop them here";
  const status = createElement("small", "", dropZone, idleText);
  const input = createElement("input", "", dropZone);
  Object.assign(input, { type: "file", multiple: true, webkitdirectory: data.directory, title: data.help });
  input.onchange = () => {
    const files = [...input.files];
    if (!files.length) return;
    connection.runTask(async () => {
      status.textContent = "sending…";
      const errorText = await uploadFiles(files, data.max_bytes, (text) => (status.textContent = text));
      if (errorText) connection.showError(errorText);
      status.textContent = idleText;
      input.value = "";
    });
  };
}
