// Node's JUnit reporter, with each test's file. That is given as a URL, which Node never does.
import { resolve } from "node:path";
import { junit } from "node:test/reporters";
import { pathToFileURL } from "node:url";

// The reporter copies only a test's name, so the file travels at the end of that.
const MARK = / invariant-file-(\d+)"([^>]*>)/g;

export default async function* (events) {
  const files = [];

  async function* marked() {
    for await (const event of events) {
      const { name, file } = event.data ?? {};
      const isTest = /^test:(start|pass|fail)$/.test(event.type);
      if (!isTest || !file || resolve(name) === file) {
        yield event;
        continue;
      }
      if (!files.includes(file)) files.push(file);
      const data = { ...event.data, name: `${name} invariant-file-${files.indexOf(file)}` };
      yield { type: event.type, data };
    }
  }

  function withFile(_, index, rest) {
    const file = files[index];
    if (rest.includes(' file="')) return `"${rest}`;
    const url = file.startsWith("file:") ? file : pathToFileURL(file).href;
    return `" file="${url.replaceAll("&", "%26")}"${rest}`;
  }

  for await (const text of junit(marked())) {
    const tags = /<test(case|suite) name="[^"]*"( \w+="[^"]*")*\/?>/g;
    yield text.replace(tags, (tag, kind) =>
      kind === "case" ? tag.replace(MARK, withFile) : tag.replace(MARK, '"$2'),
    );
  }
}
