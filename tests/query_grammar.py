"""Random read-only Cypher queries whose results do not depend on an unspecified order."""

import math
import random
from typing import NamedTuple

NAMES = ["dog", "cat", "pet", "animal", "a", "crème brûlée", "straße", "it's", "back\\slash", "12", "1.5", "x,,y",
         "a long name with one prefix", "a long name with two prefixes", "true", "日本😀", "q\u0307x"]  # fmt: skip
RELATIONS = ["IsA", "HasA", "PartOf"]
PARAMETERS = {"name": "dog", "names": ["cat", "it's", "12"], "two": 2, "half": 0.5, "nothing": None, "empty": []}
SCALAR_TYPES = ["string", "integer", "float", "boolean"]


def make_facts(seed, count):
    """Facts with hubs, cycles, self-loops and pairs that are joined in both directions."""
    rng = random.Random(seed)
    weights = [1 / (rank + 2) for rank in range(len(NAMES))]
    triples = [("dog", "IsA", "dog"), ("cat", "HasA", "cat"), ("dog", "IsA", "pet"), ("pet", "IsA", "dog")]
    for _ in range(count):
        head, tail = rng.choices(NAMES, weights, k=2)
        triples.append((head, rng.choice(RELATIONS), tail))
    return [(*triple, rng.choice([0.5, 1, 1, 2, 2.5, 4])) for triple in dict.fromkeys(triples)]


class Query(NamedTuple):
    text: str
    is_ordered: bool
    unordered_columns: set
    """The columns that hold a collect() without an order."""


def normalize_rows(query, result):
    """The rows in a form that is equal exactly if two correct engines may give them."""

    def normalize(value):
        if isinstance(value, list):
            return [normalize(item) for item in value]
        if isinstance(value, dict):
            return {key: normalize(value[key]) for key in sorted(value)}
        if type(value) is float and math.isfinite(value):
            value = float(f"{value:.11g}")
            return int(value) if value.is_integer() else value
        return value

    rows = [
        repr({k: sorted(normalize(v), key=repr) if k in query.unordered_columns else normalize(v) for k, v in row.items()})
        for row in result
    ]  # fmt: skip
    return rows if query.is_ordered else sorted(rows)


class QueryGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.variables = {}
        self.variable_count = self.hop_count = 0

    def flip(self, probability):
        return self.rng.random() < probability

    def declare(self, kind):
        self.variable_count += 1
        name = f"{self.rng.choice('nN')}{self.variable_count}"
        self.variables[name] = kind
        return name

    def find_variables(self, kind):
        return [name for name, own in self.variables.items() if own == kind]

    def generate_query(self):
        kinds = self.rng.choices([*SCALAR_TYPES, *SCALAR_TYPES, "node", "relationship", "strings", "integers", "path", "map"], k=self.rng.randint(1, 3))  # fmt: skip
        if not self.flip(0.15):
            return self.generate_branch(kinds)
        branches = [self.generate_branch(kinds, allow_collect=False).text for _ in range(self.rng.randint(2, 3))]
        return Query(self.rng.choice([" UNION ", " UNION ALL "]).join(branches), False, set())

    def generate_join_query(self):
        """Several hops with simple filters, which the engine evaluates in the middle of its joins."""
        self.variables, self.hop_count = {}, 0
        clauses = []
        for keyword in ["MATCH", *self.rng.choices(["MATCH", "OPTIONAL MATCH"], k=self.rng.randint(0, 1))]:
            hops = []
            for _ in range(self.rng.randint(1, 2 if clauses or self.flip(0.5) else 3)):
                start = self.rng.choice(self.find_variables("node") or [self.declare("node")])
                end = self.rng.choice(self.find_variables("node")) if self.flip(0.2) else self.declare("node")
                left, right = self.rng.choice([("", ">"), ("<", ""), ("", "")])
                types = "|".join(self.rng.sample(RELATIONS, self.rng.randint(1, 2)))
                weight = f" {{weight: {self.rng.choice([1, 2.5])}}}" * self.flip(0.4)
                hops.append(f"({start}){left}-[{self.declare('relationship')}:{types}{weight}]-{right}({end})")
            conditions = [
                self.rng.choice(["{}", "({} OR {})", "({} OR {})", "NOT ({} AND {})", "({} XOR {})"]).format(self.generate_comparison(), self.generate_comparison())
                for _ in range(self.rng.randint(1, 2))
            ]  # fmt: skip
            clauses.append(f"{keyword} {', '.join(hops)} WHERE {' AND '.join(conditions)}")
        items = [name + (".name" if kind == "node" else ".weight") for name, kind in self.variables.items()]
        items = self.rng.sample(items, self.rng.randint(1, 2)) + self.rng.sample(["count(*)", f"count(DISTINCT {items[-1]})", f"min({items[0]})"], self.rng.randint(0, 2))  # fmt: skip
        return Query(f"{' '.join(clauses)} RETURN {', '.join(items)}", False, set())

    def generate_comparison(self):
        node, other = self.rng.choices(self.find_variables("node"), k=2)
        edge, other_edge = self.rng.choices(self.find_variables("relationship"), k=2)
        name = self.rng.choice(["'dog'", "'cat'", "'pet'"])
        return self.rng.choice([f"{node}.name = {name}", f"{node}.name > {name}", f"{node} <> {other}", f"{edge}.weight <= {other_edge}.weight",
                                f"{node}.name IN ['dog', 'pet']", f"type({edge}) = 'IsA'", f"size({node}.name) > 3", f"({node})-[:HasA]->()"])  # fmt: skip

    def generate_branch(self, kinds, allow_collect=True):
        self.variables, self.hop_count = {}, 0
        first = self.rng.choices([self.generate_match, self.generate_unwind], [9, 1])[0]
        generators = [self.generate_match, self.generate_with, self.generate_unwind, self.generate_ordered_collect]
        clauses = [first(), *(generate() for generate in self.rng.choices(generators, [5, 4, 1, 1], k=self.rng.randint(0, 3)))]  # fmt: skip
        items = {f"c{index}": self.generate_expression(kind) for index, kind in enumerate(kinds)}
        unordered = set()
        if self.flip(0.35):
            for name, kind in zip(items, kinds, strict=True):
                if kind in ("string", "integer", "float") and self.flip(0.7):
                    items[name] = self.generate_aggregate(kind)
            if allow_collect and self.flip(0.4):
                items["gathered"] = f"collect({self.generate_distinct()}{self.generate_expression(self.rng.choice(['string', 'node', 'relationship', 'integers']))})"  # fmt: skip
                unordered.add("gathered")
        order = self.generate_order([f"c{index}" for index in range(len(kinds))], kinds)
        text = (
            f"RETURN {self.generate_distinct()}{', '.join(f'{item} AS {name}' for name, item in items.items())}{order}"
        )
        return Query(" ".join([*clauses, text]), bool(order), unordered)

    def generate_distinct(self):
        return "DISTINCT " * self.flip(0.25)

    def generate_order(self, names, kinds):
        if not (set(kinds) <= {*SCALAR_TYPES, "node"} and self.flip(0.4)):
            return ""
        keys = [f"{name}{'.name' * (kind == 'node')}{' DESC' * self.flip(0.4)}" for name, kind in zip(names, kinds, strict=True)]  # fmt: skip
        self.rng.shuffle(keys)
        return f" ORDER BY {', '.join(keys)}" + " SKIP 1" * self.flip(0.2) + f" LIMIT {self.rng.choice(['0', '1', '3', '7', '$two'])}" * self.flip(0.5)  # fmt: skip

    def generate_node(self, reuse_probability, declare=True):
        if (bound := self.find_variables("node")) and self.flip(reuse_probability):
            return f"({self.rng.choice(bound)})"
        properties = f" {{name: {self.generate_literal('string')}}}" * self.flip(0.15)
        return (
            f"({self.declare('node') if declare and self.flip(0.8) else ''}{':Concept' * self.flip(0.5)}{properties})"
        )

    def generate_path(self, hop_count, declare=True):
        text = self.generate_node(0.85, declare)
        for _ in range(hop_count):
            length = self.rng.choice(["*2", "*1..2", "*..2", "*0..1", "*0..2", "*2..3"]) * self.flip(0.2)
            variable = self.declare("relationships" if length else "relationship") if declare and self.flip(0.6) else ""
            types = (":" + "|".join(self.rng.sample(RELATIONS, self.rng.randint(1, 2)))) * self.flip(0.7)
            properties = " {weight: 1}" * (not length and self.flip(0.08))
            left, right = self.rng.choice([("", ">"), ("", ">"), ("<", ""), ("", "")])
            text += f"{left}-[{variable}{types}{length}{properties}]-{right}{self.generate_node(0.15, declare)}"
            self.hop_count += 2 if length else 1
        return text

    def generate_match(self):
        if self.hop_count > 3:
            return self.generate_with()
        keyword = "OPTIONAL MATCH" if self.flip(0.4 if self.variables else 0.05) else "MATCH"
        if self.flip(0.04):
            start, end, path = self.declare("node"), self.declare("node"), self.declare("path")
            pattern = f"({start})-[{self.rng.choice(['', ':IsA|HasA'])}*{self.rng.choice(['', '..2'])}]-{'>' * self.flip(0.5)}({end})"  # fmt: skip
            self.hop_count += 3
            return f"MATCH ({start}:Concept {{name: 'cat'}}), ({end}:Concept) WHERE {start} <> {end} {keyword} {path} = allShortestPaths({pattern})"  # fmt: skip
        paths = [self.generate_path(self.rng.choice([0, 1, 1, 1, 1, 2]))]
        if self.hop_count < 3 and self.flip(0.15):
            paths.append(self.generate_path(self.rng.randint(0, 1)))
        if self.flip(0.15):
            paths[0] = f"{self.declare('path')} = {paths[0]}"
        return f"{keyword} {', '.join(paths)}{self.generate_where(0.6)}"

    def generate_where(self, probability):
        return f" WHERE {self.generate_expression('boolean', 3)}" if self.flip(probability) else ""

    def generate_unwind(self):
        kind = self.rng.choice(
            ["string", "integer", "node", "relationship"] if self.variables else ["string", "integer"]
        )
        items = self.generate_expression(f"{kind}s")
        self.hop_count += 1
        return f"UNWIND {items} AS {self.declare(kind)}"

    def generate_with(self):
        kept = {name: kind for name, kind in self.variables.items() if self.flip(0.6)}
        added = [(kind, self.generate_expression(kind)) for kind in self.rng.choices([*SCALAR_TYPES, "node", "strings"], k=self.rng.randint(not kept, 2))]  # fmt: skip
        added += [(kind, self.generate_aggregate(kind)) for kind in self.rng.choices(["integer", "float", "string"], k=self.rng.choice([0, 0, 1, 2]))]  # fmt: skip
        self.variables = dict(kept)
        items = [*kept, *(f"{item} AS {self.declare(kind)}" for kind, item in added)]
        order = self.generate_order(list(self.variables), list(self.variables.values()))
        return f"WITH {self.generate_distinct()}{', '.join(items)}{order}{self.generate_where(0.3)}"

    def generate_ordered_collect(self):
        kind = self.rng.choice(["string", "integer"])
        item, keys = self.generate_expression(kind), self.find_variables("node")[:1]
        self.variables = dict.fromkeys(keys, "node")
        first = ", ".join([*keys, f"{item} AS item"])
        second = ", ".join([*keys, f"collect({self.generate_distinct()}item) AS {self.declare(f'{kind}s')}"])
        return f"WITH {first} ORDER BY item{' DESC' * self.flip(0.5)} WITH {second}"

    def generate_aggregate(self, kind):
        templates = {
            "string": ["min(<string>)", "max(<string>)", "toString(count(*))"],
            "integer": ["count(*)", "count(*)", "count(<d><string>)", "count(<d><node>)", "count(<d><relationship>)", "sum(<d><integer>)",
                        "max(<integer>)", "size(collect(<d><string>))", "count(*) * 2 + min(<integer>)"],
            "float": ["sum(<d><float>)", "round(avg(<d><integer>), 3)", "min(<float>)", "max(<float>)"],
        }  # fmt: skip
        return self.fill_template(self.rng.choice(templates[kind]).replace("<d>", self.generate_distinct()), 1)

    def generate_literal(self, kind):
        literals = {
            "string": [*("'" + name.replace("\\", "\\\\").replace("'", "\\'") + "'" for name in NAMES), "'dog'", "'cat'", "'pet'", "''", "','", "' Dog\\t'", "$name"],
            "integer": ["0", "1", "2", "3", "-1", "-2", "7", "$two"],
            "float": ["0.5", "1.0", "2.5", "-2.5", "$half"],
            "boolean": ["true", "true", "false"],
            "strings": ["$names", "$empty", "['dog', 'pet']", "['cat', null]"],
            "integers": ["[]", "[1, 2, 2]", "[3, null]"],
        }  # fmt: skip
        return self.rng.choice(literals[kind]) if kind in literals and not self.flip(0.04) else self.rng.choice(["null", "$nothing"])  # fmt: skip

    def generate_leaf(self, kind):
        owners = {"string": {"node": ["{}.name"] * 3, "relationship": ["type({})", "{}.source"]}, "integer": {"path": ["length({})"], "relationship": ["({}.id % 5)"], "node": ["size({}.name)"]},
                  "float": {"relationship": ["{}.weight"]}, "nodes": {"path": ["nodes({})"]}, "relationships": {"path": ["relationships({})"]}}  # fmt: skip
        leaves = self.find_variables(kind) + [
            template.format(name)
            for owner, templates in owners.get(kind, {}).items()
            for name in self.find_variables(owner)
            for template in templates
        ]
        is_scalar = kind in SCALAR_TYPES
        return (
            self.rng.choice(leaves)
            if leaves and self.flip(0.75 if is_scalar else 0.97)
            else self.generate_literal(kind)
        )

    def generate_expression(self, kind, depth=2):
        if kind == "boolean" and depth and self.find_variables("node") and self.flip(0.12):
            return self.generate_subquery()
        if depth == 0 or kind not in TEMPLATES or self.flip(0.05 if kind == "boolean" else 0.5):
            return self.generate_leaf(kind)
        return self.fill_template(self.rng.choice(TEMPLATES[kind]), depth - 1)

    def generate_subquery(self):
        outer, hop_count = dict(self.variables), self.hop_count
        if self.flip(0.3):
            text = f"{'NOT ' * self.flip(0.5)}exists({self.generate_path(1, declare=False)})"
        else:
            body = f"{{ MATCH {self.generate_path(self.rng.choice([1, 1, 2]))}{self.generate_where(0.4)} }}"
            text = self.rng.choice([f"EXISTS {body}", f"NOT EXISTS {body}", f"COUNT {body} > {self.rng.randint(0, 4)}"])
        self.variables, self.hop_count = outer, hop_count
        return f"({text})"

    def fill_template(self, template, depth):
        """`<kind>` is an expression, and `<@kind>` declares a variable for the rest of the template."""
        outer, (text, *parts) = dict(self.variables), template.split("<")
        local = None
        for part in parts:
            kind, _, rest = part.partition(">")
            if kind.startswith("@"):
                self.variable_count += 1
                local = (f"x{self.variable_count}", kind[1:])
                text += local[0] + rest
            elif kind.isalpha():
                text += self.generate_expression(kind, depth) + rest
                self.variables |= [local] if local else []
            else:
                text += f"<{part}"
        self.variables = outer
        return text


def _make_list_templates(kind):
    return [f"[<{kind}>, <{kind}>]", f"<{kind}s>[<integer>..<integer>]", f"<{kind}s>[<integer>..]", f"<{kind}s>[..<integer>]", f"(<{kind}s> + <{kind}s>)",
            f"(<{kind}s> + <{kind}>)", f"reverse(<{kind}s>)", f"tail(<{kind}s>)", f"[<@{kind}> IN <{kind}s> WHERE <boolean>]",
            f"[<@node> IN <nodes> | <{kind}>]", f"[<@string> IN <strings> WHERE <boolean> | <{kind}>]"]  # fmt: skip


def _make_item_templates(kind):
    return [f"<{kind}s>[<integer>]", f"head(<{kind}s>)", f"last(<{kind}s>)", f"coalesce(<{kind}>, <{kind}>)", f"CASE WHEN <boolean> THEN <{kind}> ELSE <{kind}> END"]  # fmt: skip


TEMPLATES = {
    "boolean": [
        *["(<boolean> OR <boolean>)", "(<boolean> AND <boolean>)", "(NOT <boolean>)", "(<string> = <string> OR <string> = <string>)", "<string> IN <strings>"] * 3,
        *(f"<{kind}> {operator} <{kind}>" for kind in ("string", "integer", "float") for operator in ("=", "<>", "<", "<=", ">", ">=")),
        "(<boolean> XOR <boolean>)", "<string> STARTS WITH <string>", "<string> ENDS WITH <string>", "<string> CONTAINS <string>", "<string> CONTAINS 'a'",
        "<string> =~ '(?i).*A\\\\w+'", "<integer> IN <integers>", "<node> IN <nodes>", "<node> = <node>", "<node> <> <node>", "<relationship> <> <relationship>",
        "<string> IS NULL", "<node> IS NULL", "<relationship> IS NOT NULL", "<strings> = <strings>", "<integer> = <float>", "<string> = <integer>",
        "<integer> < <float> <= <integer>", "any(<@string> IN <strings> WHERE <boolean>)", "all(<@relationship> IN <relationships> WHERE <boolean>)",
        "none(<@node> IN <nodes> WHERE <boolean>)", "single(<@integer> IN <integers> WHERE <boolean>)", "isEmpty(<strings>)", "toBoolean(<string>)",
    ],
    "string": [
        "toUpper(<string>)", "toLower(<string>)", "trim(<string>)", "ltrim(<string>)", "reverse(<string>)", "left(<string>, 2)", "right(<string>, 0)", "right(<string>, 4)",
        "substring(<string>, 1, 2)", "substring(<string>, 4)", "replace(<string>, <string>, '-')", "(<string> + <string>)", "(<string> + <integer>)", "toString(<float>)",
        "toString(<float> * 1e7)", "toString(<float> / 3e3)", "toString(<boolean>)", "CASE <integer> WHEN 1 THEN <string> WHEN 3 THEN 'three' END", "nullIf(<string>, 'dog')",
        "{key: <string>}.key", *_make_item_templates("string"),
    ],
    "integer": [
        "size(<string>)", "size(<strings>)", "(<integer> + <integer>)", "(<integer> - <integer>)", "(<integer> * <integer>)", "(<integer> / 2)", "(<integer> % -3)", "abs(<integer>)",
        "toInteger(<float>)", "toInteger(<string>)", "sign(<float>)", "reduce(total = 0, <@integer> IN <integers> | total + <integer>)", *_make_item_templates("integer"),
    ],
    "float": ["(<float> + <integer>)", "(<float> - <float>)", "<float> / 4", "<float> % 2", "round(<float>)", "round(<float> / 4, 1)", "floor(<float>)", "ceil(<float>)",
              "toFloat(<integer>)", "toFloat(<string>)", "(<integer> ^ 2)", "(-(<float>))", "coalesce(<float>, 0.0)"],
    "strings": ["split(<string>, <string>)", "split(<string>, ',')", *_make_list_templates("string")],
    "integers": ["range(<integer>, <integer>)", "range(3, <integer>, -2)", *_make_list_templates("integer")],
    "node": ["startNode(<relationship>)", "endNode(<relationship>)", *_make_item_templates("node")],
    "nodes": ["[<node>, <node>]", "<nodes>[1..]"],
    "relationship": _make_item_templates("relationship"),
    "map": ["{name: <string>, Name: <integer>, items: <strings>}", "properties(<relationship>)", "{mixed: [<string>, <float>]}"],
}  # fmt: skip
