// OpenAI's chat form, as renderer 1 writes it. Python holds it in plain dicts, so it is written out
// here. A released renderer never changes its output.

export type ChatMessage = {
  role: "system" | "user" | "assistant" | "tool";
  content: string | Array<ChatPart> | null;
  tool_call_id?: string;
  tool_calls?: Array<{
    id: string;
    type: "function";
    function: { name: string; arguments: string };
  }>;
  reasoning_content?: string;
  thinking_blocks?: Array<unknown>;
};

type ChatPart =
  | { type: "text"; text: string }
  | { type: "image_url"; image_url: { url: string } }
  | { type: "file"; file: { filename: string; file_data: string } };

export type ChatRequest = {
  model: string;
  messages: Array<ChatMessage>;
  tools: Array<{
    type: "function";
    function: { name: string; description: string; parameters: unknown };
  }>;
  [setting: string]: unknown;
};
