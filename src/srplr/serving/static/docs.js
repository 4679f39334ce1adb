// The OpenAPI description as a page.
import { byId, element } from "./dom.js";

const api = await (await fetch("openapi.json")).json();

function typeOf(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.filter((part) => part.type !== "null").map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.join(" or ");
  const most = schema.maximum ?? schema.maxItems ?? schema.maxLength;
  return (schema.items ? `list of ${typeOf(schema.items)}` : schema.type ?? "any") + (most ? `, up to ${most}` : "");
}

function card(title, text, fields) {
  const rows = fields.map(([name, schema]) =>
    element("li", {}, element("code", {}, name), ` (${typeOf(schema)}) `, element("span", { className: "muted" }, schema.description ?? "")));
  return element("section", { className: "card" }, element("h2", {}, title), element("p", {}, text ?? ""), element("ul", { className: "items" }, ...rows));
}

for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, route] of Object.entries(methods)) {
    const bodies = [["body", route.requestBody], ["answer", route.responses[200]]]
      .map(([name, part]) => [name, part?.content["application/json"]?.schema]).filter(([, schema]) => schema?.$ref);
    const parameters = (route.parameters ?? []).map((parameter) => [parameter.name, parameter.schema]);
    byId("routes").append(card(`${method.toUpperCase()} ${path}`, route.description, [...parameters, ...bodies]));
  }
}
for (const [name, schema] of Object.entries(api.components.schemas)) {
  byId("routes").append(card(name, schema.description, Object.entries(schema.properties)));
}
