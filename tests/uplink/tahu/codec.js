// Eclipse Tahu as a filter, one message a line: hex becomes JSON, and JSON becomes hex.
const codec = require("sparkplug-payload").get("spBv1.0");

const plain = (_key, value) => (value && value.toNumber ? value.toNumber() : value);

require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    console.log(
      line.startsWith("{")
        ? Buffer.from(codec.encodePayload(JSON.parse(line))).toString("hex")
        : JSON.stringify(codec.decodePayload(Buffer.from(line, "hex")), plain),
    );
  });
