// Charges for an order, waits a day or for an approval, and ships it. docs/customer/workflows.md is the guide.

/** @import {WorkflowStep} from "../../sdk/typescript/src/workflow.js" */
/** @typedef {{cents: number, address?: string}} Order */

export default {
  /**
   * @param {Order} order
   * @param {WorkflowStep} step
   */
  async workflow(order, step) {
    const payment = await step.do("charge", { retries: 5 }, ({ key }) => charge(order, key));
    await Promise.race([step.waitForEvent("approved"), step.sleep("a day", "1d")]);
    try {
      await step.do("ship", ({ key }) => ship(order, key));
      return "shipped";
    } catch {
      await step.do("refund", ({ key }) => refund(payment, key));
      return "refunded";
    }
  },
};

// These three only print. Yours would call a payment service and a carrier, with the key in the header Idempotency-Key.

/**
 * @param {Order} order
 * @param {string} key
 */
async function charge({ cents }, key) {
  console.log(`charged ${cents} cents, with the key ${key}`);
  return { cents };
}

/**
 * @param {Order} order
 * @param {string} key
 */
async function ship({ address }, key) {
  if (!address) throw Object.assign(new Error("the order has no address"), { retry: false });
  console.log(`shipped to ${address}, with the key ${key}`);
}

/**
 * @param {{cents: number}} payment
 * @param {string} key
 */
async function refund({ cents }, key) {
  console.log(`refunded ${cents} cents, with the key ${key}`);
}
