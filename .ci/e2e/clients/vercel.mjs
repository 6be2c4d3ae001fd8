// A tool loop with the Vercel AI SDK's defaults. Prints each way's answer, and the references that it sent.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, model] = process.argv.slice(2);
const tools = {
  weather: tool({ inputSchema: z.object({ city: z.string() }), execute: async ({ city }) => `${city}: sleet` }),
};

for (const ask of [generateText, streamText]) {
  let references = 0;
  const counting = (url, request) => {
    references += request.body.split('"item_reference"').length - 1;
    return fetch(url, request);
  };
  const openai = createOpenAI({ baseURL, apiKey: "any", fetch: counting });
  const result = await ask({ model: openai(model), tools, stopWhen: stepCountIs(3), prompt: "Weather in Oslo?" });
  console.log(JSON.stringify({ text: await result.text, references }));
}
