// With few cores or few files, Jest runs tests in its own process, where they can see its flags.
// A test that parses process.argv would fail on ours, so they go as soon as Jest has read them.
const OURS = /^--(ci|json|bail=0|coverage=false|(outputFile|testNamePattern)=.*)$/s;

if (/[\\/]jest(\.js)?$/.test(process.argv[1] || "")) {
  setImmediate(() => {
    const paths = process.argv.lastIndexOf("--runTestsByPath");
    const words = paths < 0 ? process.argv : process.argv.slice(0, paths);
    process.argv = words.filter((word) => !OURS.test(word));
  });
}
