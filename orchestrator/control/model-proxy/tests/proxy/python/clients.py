"""Talks to the model proxy with the official clients, and prints what they saw.

The argument is a JSON list of scenes: [dialect, origin, token, "whole" or "streamed"].
Each conversation runs the model's tool calls until it answers with text alone.
"""

import json
import sys

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
FUNCTION = {"name": "shell", "parameters": SCHEMA}


def run(arguments):
    return "ran " + arguments["command"]


def messages(client, turns, is_streamed):
    tools = [{"name": "shell", "input_schema": SCHEMA}]
    request = {"model": "any", "max_tokens": 500, "messages": turns, "tools": tools}
    if is_streamed:
        with client.messages.stream(**request) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**request)
    call = message.content[-1]
    if call.type == "text":
        return call.text
    result = {"type": "tool_result", "tool_use_id": call.id, "content": run(call.input)}
    turns.append({"role": "assistant", "content": message.content})
    turns.append({"role": "user", "content": [result]})
    return None


def chat(client, turns, is_streamed):
    tools = [{"type": "function", "function": FUNCTION}]
    request = {"model": "any", "messages": turns, "tools": tools}
    if is_streamed:
        with client.chat.completions.stream(**request) as stream:
            completion = stream.get_final_completion()
    else:
        completion = client.chat.completions.create(**request)
    message = completion.choices[0].message
    if not message.tool_calls:
        return message.content
    [call] = message.tool_calls
    output = run(json.loads(call.function.arguments))
    turns += [message, {"role": "tool", "tool_call_id": call.id, "content": output}]
    return None


def responses(client, turns, is_streamed):
    tools = [{"type": "function", **FUNCTION}]
    request = {"model": "any", "input": turns, "tools": tools}
    if is_streamed:
        with client.responses.stream(**request) as stream:
            response = stream.get_final_response()
    else:
        response = client.responses.create(**request)
    call = response.output[-1]
    if call.type == "message":
        return response.output_text
    output = run(json.loads(call.arguments))
    turns += response.output
    turns.append(
        {"type": "function_call_output", "call_id": call.call_id, "output": output}
    )
    return None


def play(dialect, origin, token, mode):
    sent = []
    hooks = {"request": [sent.append]}
    if dialect == "anthropic":
        http = anthropic.DefaultHttpxClient(event_hooks=hooks)
        client = anthropic.Anthropic(
            base_url=origin, auth_token=token, http_client=http
        )
        take_turn = messages
    else:
        http = openai.DefaultHttpxClient(event_hooks=hooks)
        client = openai.OpenAI(base_url=f"{origin}/v1", api_key=token, http_client=http)
        take_turn = chat if dialect == "openai-chat" else responses
    turns, text = [{"role": "user", "content": "Hello"}], None
    try:
        while text is None:
            text = take_turn(client, turns, mode == "streamed")
    except (anthropic.APIError, openai.APIError) as error:
        return {"error": str(error), "requests": len(sent)}
    return {"text": text, "requests": len(sent)}


print(json.dumps([play(*scene) for scene in json.loads(sys.argv[1])]))
