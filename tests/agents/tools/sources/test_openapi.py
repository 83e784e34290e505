import json
from urllib.parse import unquote_plus

import pytest

from pentabus.agents.tools.sources.registry import Toolbox
from pentabus.shared.configuration import settings_from
from pentabus.shared.errors import SettingsError


def ref(name):
    return {"$ref": f"parts.json#/components/schemas/{name}"}


def body(schema, kind="application/json"):
    return {"requestBody": {"required": True, "content": {kind: {"schema": schema}}}}


def parameter(name, place, kind="string", **more):
    return {"name": name, "in": place, "schema": {"type": kind}, **more}


PET = {
    "id": {"type": "integer", "readOnly": True},
    "name": {"type": "string"},
    "age": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "default": 1},
    "note": {"type": "string", "nullable": True},
    "parent": {"$ref": "#/components/schemas/Pet"},
}
SCHEMAS = {"Pet": {"type": "object", "required": ["id", "name"], "properties": PET}}
PARTS = {"components": {"schemas": SCHEMAS | {"Loop": ref("Loop")}}}
SEARCH = [
    parameter("tags", "query", "array", explode=False),
    parameter("filter", "query", "object", style="deepObject"),
    parameter("X-Trace", "header"),
    parameter("Authorization", "header", required=True),
]
API = {
    "openapi": "3.0.3",
    "servers": [{"url": "/{v}", "variables": {"v": {"default": "v1"}}}],
    "paths": {
        "/pets": {
            "get": {"operationId": "pets/list", "parameters": SEARCH},
            "post": {"operationId": "add", **body(ref("Pet"), "application/x-www-form-urlencoded")},
            "put": {"operationId": "all", **body({"type": "array", "items": ref("Pet")})},
        },
        "/pets/{pet-name}": {
            "parameters": [parameter("pet-name", "path")],
            "patch": {"operationId": "change", **body({"allOf": [ref("Pet")]})},
            "put": {"operationId": "photo", **body({}, "image/png")},
            "post": {"operationId": "loop", **body(ref("Loop"))},
            "delete": {},
        },
    },
}


def load(folder, document=API, **entry):
    (folder / "api.json").write_text(json.dumps(document))
    (folder / "parts.json").write_text(json.dumps(PARTS))
    entry = {"openapi": "api.json", "base_url": "https://example.com", "prefix": "x_"} | entry
    document = {"tools": [entry], "toolbox": {"allow": "x_*"}}
    return Toolbox(settings_from(document, folder)).tools


async def test_a_service_is_called_from_its_own_document(fleet, call, service):
    documents = {"GET /api.json": API, "GET /parts.json": PARTS}
    service.answer = lambda seen: (200, "application/json", documents.get(seen.line, {}))
    entry = {"openapi": f"{service.url}/api.json"}
    client = await fleet(declared=[entry], toolbox=service.toolbox)
    service.seen.clear()
    await call(client, "pets_list", tags=["a", "b"], filter={"age": 2}, X_Trace="t")
    await call(client, "add", name="a&b")
    await call(client, "all", body=[{"name": "a"}])
    await call(client, "change", pet_name="a b", name="c", note=None, parent={"name": "d"})
    assert [(seen.line, seen.body) for seen in service.seen] == [
        ("GET /v1/pets?tags=a%2Cb&filter%5Bage%5D=2", ""),
        ("POST /v1/pets", "name=a%26b"),
        ("PUT /v1/pets", '[{"name":"a"}]'),
        ("PATCH /v1/pets/a%20b", '{"name":"c","note":null,"parent":{"name":"d"}}'),
    ]
    assert service.seen[0].headers["X-Trace"] == "t"
    wrong = await call(
        client, "add", name="a", parent={"name": "b", "parent": {"name": "c", "age": 0}}
    )
    assert "$.parent.parent.age" in wrong.error


def test_only_get_is_read_only_and_what_cannot_be_served_is_told(tmp_path, caplog):
    tools = load(tmp_path, options={"a*": {"approval": True}})
    assert set(tools) == {"x_pets_list", "x_add", "x_all", "x_change", "x_delete_pets_pet_name"}
    assert [name for name, tool in tools.items() if tool.spec.idempotent] == ["x_pets_list"]
    assert [name for name, tool in tools.items() if tool.options.approval] == ["x_add", "x_all"]
    assert '"photo" is left out: its body is image/png' in caplog.text
    assert set(load(tmp_path, only=["pets/*", "add"])) == {"x_pets_list", "x_add"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"only": "ad"}, 'no tool "ad"; did you mean "add"'),
        ({"options": {"chang": {"approval": True}}}, 'did you mean "change"'),
        ({"options": {"add": {"retry": 1}}}, "retry is refused"),
        ({"only": "loop"}, "leads to itself"),
        ({"base_url": None}, "give a base_url"),
        ({"openapi": "absent.yaml"}, "No such file"),
        ({"document": {"swagger": "2.0"}}, "not an OpenAPI 3 document"),
        ({"document": {"openapi": "3.1.0", "paths": {"/a": {"get": 1}}}}, "malformed"),
    ],
)
def test_a_wrong_source_says_why(tmp_path, entry, message):
    with pytest.raises(SettingsError, match=message):
        load(tmp_path, **entry)


def test_a_served_document_cannot_refer_to_a_file(tmp_path, service):
    paths = {"/a": {"$ref": (tmp_path / "api.json").as_uri() + "#/paths/~1pets"}}
    service.answer = lambda _: (200, "application/json", API | {"paths": paths})
    document = {"tools": [{"openapi": service.url}], "toolbox": service.toolbox}
    (tmp_path / "api.json").write_text(json.dumps(API))
    with pytest.raises(SettingsError, match="not an http"):
        Toolbox(settings_from(document, tmp_path))


@pytest.fixture
def one(fleet, service, tmp_path, call):
    """Serve one operation, and return a function that calls it."""

    async def one(operation):
        paths = {"/x": {"post": {"operationId": "x", **operation}}}
        (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
        entry = {"openapi": "api.json", "base_url": service.url}
        client = await fleet(declared=[entry], toolbox=service.toolbox)
        return lambda **input: call(client, "x", **input)

    return one


@pytest.mark.parametrize(
    ("written", "value", "sent"),
    [
        ({}, {"page": 2, "size": 5}, "page=2&size=5"),
        ({}, ["a", "b"], "q=a&q=b"),
        ({"explode": False}, {"page": 2, "size": 5}, "q=page,2,size,5"),
        ({"style": "pipeDelimited"}, ["a", "b"], "q=a|b"),
        ({"style": "spaceDelimited"}, ["a", "b"], "q=a b"),
        ({"style": "deepObject", "explode": True}, {"page": 2}, "q[page]=2"),
        ({"content": {"application/json": {"schema": {}}}}, {"a": ["b"]}, 'q={"a":["b"]}'),
    ],
)
async def test_a_query_parameter_is_sent_in_its_style(one, service, written, value, sent):
    await (await one({"parameters": [{"name": "q", "in": "query", **written}]}))(q=value)
    assert unquote_plus(service.seen[0].line) == f"POST /x?{sent}"


async def test_a_body_may_be_optional_and_take_more_keys(one, service):
    fields = {"name": {"type": "string", "pattern": r"^\p{L}+$"}, "age": {"type": "integer"}}
    schema = {"properties": fields, "required": ["name"], "additionalProperties": True}
    send = await one({"requestBody": {"content": {"application/json": {"schema": schema}}}})
    assert "'name' is a dependency of 'age'" in (await send(age=1)).error
    await send(), await send(name="Zoë", colour="red")
    assert [seen.body for seen in service.seen] == ["", '{"name":"Zoë","colour":"red"}']


async def test_names_in_any_script_stay_apart(fleet, call, service, tmp_path):
    names = ["商品", "地址", "上品", "a-b", "a_b", "पता"]  # the first and third sound alike
    schemas = {name: {"type": "object", "required": [name]} for name in names}
    fields = {name: {"$ref": f"#/components/schemas/{name}"} for name in names}
    fields["地址"] = {"$ref": "#/components/schemas/%E5%9C%B0%E5%9D%80"}
    order = body({"type": "object", "properties": fields})
    place = [parameter("店铺", "path"), parameter("城市", "query")]
    paths = {
        "/{店铺}/订单": {"post": {"operationId": "创建订单", "parameters": place, **order}},
        "/a": {"get": {"operationId": "商品"}, "put": {"operationId": "上品"}},
        "/用户": {"get": {}},
        "/地址": {"get": {}},
    }
    api = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}
    tools = load(tmp_path, api, options={"上品": {"approval": True}})
    assert {"x_ChuangJianDingDan", "x_get_YongHu", "x_get_DeZhi"} < set(tools) and len(tools) == 5
    assert [tool.spec.read_only for tool in tools.values() if tool.options.approval] == [False]

    entry = {"openapi": "api.json", "base_url": service.url}
    client = await fleet(declared=[entry], toolbox=service.toolbox)
    sent = {name: {name: 1} for name in names}
    given = {"店铺": "一", "城市": "沪", **sent, "a_b": sent["a-b"], "body_a_b": sent["a_b"]}
    del given["a-b"]
    assert (await call(client, "ChuangJianDingDan", **given)).status == "done"
    [seen] = service.seen
    assert (unquote_plus(seen.line), json.loads(seen.body)) == ("POST /一/订单?城市=沪", sent)
    wrong = await call(client, "ChuangJianDingDan", **given | {"地址": sent["商品"]})
    assert "'地址' is a required property" in wrong.error
