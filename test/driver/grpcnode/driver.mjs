// Runs the Node gRPC client for the Go package driver, whose grpc.go describes the clients.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } from "rocketmq-client-nodejs";
import definition from "rocketmq-client-nodejs/proto/apache/rocketmq/v2/definition_pb.js";

/**
 * The parts of protocol.go's types that are read here.
 * @import { MessageOptions, MessageView } from "rocketmq-client-nodejs"
 * @typedef {{ endpoint: string, group: string, topic: string, tags: string, sendTimeoutMillis: number,
 *   app: { sql: string } }} Config
 * @typedef {{ topic: string, tag: string, keys: string, properties: Record<string, string> | null, body: string,
 *   messageGroup: string, dueMillis: number }} Message
 * @typedef {{ id: number, op: string, client: number, config: Config, messages: [Message], topic: string,
 *   handle: string, count: number, millis: number }} Request
 * @typedef {Record<string, (request: Request) => Promise<unknown>>} Client The ops of an open client.
 */

const { FilterType, TransactionResolution } = definition;
const AWAIT_MILLIS = 5000;

console.log = console.error;

/** @param {object} reply */
function emit(reply) {
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}

/** @param {number} id @param {MessageView} view */
function deliver(id, view) {
  emit({ id, event: "delivered", deliveries: [fromView(view)] });
}

/** @param {Config} config */
function clientOptions(config) {
  return { endpoints: config.endpoint, namespace: "", requestTimeout: config.sendTimeoutMillis || undefined };
}

/** @param {Config} config */
function consumerOptions(config) {
  const { sql } = config.app;
  const filter = sql ? new FilterExpression(sql, FilterType.SQL) : new FilterExpression(config.tags);
  return { ...clientOptions(config), consumerGroup: config.group, subscriptions: new Map([[config.topic, filter]]) };
}

/** @param {Message} m @returns {MessageOptions} */
function toMessage(m) {
  return {
    topic: m.topic,
    body: Buffer.from(m.body, "base64"),
    tag: m.tag || undefined,
    keys: m.keys ? m.keys.split(" ") : undefined,
    properties: new Map(Object.entries(m.properties ?? {})),
    messageGroup: m.messageGroup || undefined,
    deliveryTimestamp: m.dueMillis ? new Date(m.dueMillis) : undefined,
  };
}

/** @param {MessageView} view */
function fromView(view) {
  if (view.corrupted) {
    throw new Error(`the library finds the digest of ${view.messageId} wrong`);
  }
  return {
    topic: view.topic,
    tag: view.tag,
    keys: view.keys.join(" "),
    properties: Object.fromEntries(view.properties),
    body: view.body.toString("base64"),
    messageGroup: view.messageGroup,
    messageId: view.messageId,
    attempt: view.deliveryAttempt,
  };
}

/** @param {Request} opened @returns {Promise<Client>} */
async function producer({ id, config }) {
  const client = new Producer({
    ...clientOptions(config),
    topic: config.topic,
    checker: {
      async check(view) {
        deliver(id, view);
        const commit = view.properties.get("userCheckedDecision") === "commit";
        return commit ? TransactionResolution.COMMIT : TransactionResolution.ROLLBACK;
      },
    },
  });
  await client.startup();
  return {
    async send({ messages: [m] }) {
      const decision = m.properties?.userDecision;
      const transaction = decision ? client.beginTransaction() : undefined;
      const { messageId, recallHandle } = await client.send(toMessage(m), transaction);
      if (decision === "commit" || decision === "rollback") {
        await transaction?.[decision]();
      }
      return { receipt: { messageId, recallHandle } };
    },
    recall: async ({ topic, handle }) => ({ receipt: await client.recallMessage(topic, handle) }),
    close: () => client.shutdown(),
  };
}

/** @param {Request} opened @returns {Promise<Client>} */
async function simple({ config }) {
  const client = new SimpleConsumer({ ...consumerOptions(config), awaitDuration: AWAIT_MILLIS });
  await client.startup();
  /** @type {Map<string, MessageView>} */
  const held = new Map();
  return {
    async receive({ count, millis }) {
      const views = await client.receive(count, millis);
      for (const view of views) {
        held.set(view.messageId, view);
      }
      return { deliveries: views.map(fromView) };
    },
    ack: ({ handle }) => client.ack(find(held, handle)),
    changeInvisible: ({ handle, millis }) => client.changeInvisibleDuration(find(held, handle), millis),
    close: () => client.shutdown(),
  };
}

/** @param {Request} opened @returns {Promise<Client>} */
async function push({ id, config }) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  const client = new PushConsumer({
    ...consumerOptions(config),
    messageListener: {
      consume(view) {
        deliver(id, view);
        const count = (seen.get(view.messageId) ?? 0) + 1;
        seen.set(view.messageId, count);
        return count > Number(view.properties.get("userFailures") ?? 0) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
      },
    },
  });
  await client.startup();
  return { close: () => client.shutdown() };
}

/** @template K, V @param {Map<K, V>} map @param {K} key */
function find(map, key) {
  const value = map.get(key);
  if (value === undefined) {
    throw new Error(`the Node driver does not know ${key}`);
  }
  return value;
}

const openers = new Map(Object.entries({ producer, simple, push }));
/** @type {Map<number, Client>} */
const clients = new Map();

/** @param {Request} request */
async function dispatch(request) {
  if (request.op === "library") {
    return { library: createRequire(import.meta.url)("rocketmq-client-nodejs/package.json").version };
  }
  const open = openers.get(request.op);
  if (open) {
    clients.set(request.id, await open(request));
    return {};
  }
  return find(new Map(Object.entries(find(clients, request.client))), request.op)(request);
}

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Request} */
  const request = JSON.parse(line);
  dispatch(request).then(
    (reply) => emit(Object.assign({ id: request.id }, reply)),
    (error) => emit({ id: request.id, error: String(error) }),
  );
}
process.exit(0);
