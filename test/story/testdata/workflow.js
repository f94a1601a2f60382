// A workflow that charges, waits for an approval, and ships. Each step gives the release that ran it.
module.exports = {
  async workflow(id, step) {
    const work = (name) => step.do(name, () => run(`${id}/${name}`, false).then(() => self.release));
    const charged = await work("charge");
    const approval = await step.waitForEvent("approved", { timeout: "7d" });
    return `${charged} ${approval} ${await work("ship")}`;
  },
};
