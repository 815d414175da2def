"""Reads PTX text into one entry's variables, labels and instructions, with every name resolved."""

import re
from collections import ChainMap
from dataclasses import dataclass, field

import numpy as np

SPECIALS = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
SPECIALS += ["%laneid", "%warpid", "%dynamic_smem_size"]

NAME = r"[A-Za-z_$%][\w$]*"
TYPE = r"[bus](?:8|16|32|64)|f16x2|f16|f32|f64"
VARIABLE = re.compile(
    rf"(?:\.(?P<linkage>extern|visible|weak) )?\.(?P<space>param|shared|local|global|const) "
    rf"(?:\.align \d+ )?\.(?P<type>{TYPE}) (?:\.ptr (?:\.(?:global|shared|const|local) )?(?:\.align \d+ )?)?"
    rf"(?P<name>{NAME})(?:\[(?P<count>\d*)\])?(?: ?= ?\{{?(?P<values>[^{{}}]*)\}}?)?"
)
# Directives that end with their line come first, since everything else runs to a semicolon.
STATEMENT = re.compile(
    rf"\s*(\.(?:version|target|address_size|maxntid|reqntid|minnctapersm|maxnreg|file|loc)\b[^\n{{]*"
    rf"|(?:\.(?:visible|weak)\s+)?\.entry\s+{NAME}\s*\(|\.param\b[^,);]*,?|[{{}})]|{NAME}:|[^;]*;|\S.*)"
)


class ParseError(ValueError):
    """Text that is not PTX, or is PTX that the interpreter does not implement."""


@dataclass(frozen=True)
class Register:
    name: str
    index: int
    bits: int  # 1 for a predicate


@dataclass(eq=False)
class Variable:
    name: str
    space: str
    size: int | None  # None for dynamic shared memory
    data: bytes = b""


@dataclass(frozen=True)
class Address:
    base: object
    offset: int


@dataclass(frozen=True)
class Not:
    register: Register


@dataclass
class Instruction:
    """Operands are registers, numbers, variables, addresses, labels (str), `_` (None) or lists of them."""

    line: int
    text: str
    opcode: str
    operands: list
    guard: Register | Not | None

    def __str__(self):
        return f"line {self.line} `{self.text}`"


@dataclass
class Entry:
    name: str
    variables: list = field(default_factory=list)
    registers: list = field(default_factory=list)
    instructions: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)
    jump_tables: dict = field(default_factory=dict)
    bounds: dict = field(default_factory=dict)  # .maxntid and .reqntid


def width(type):
    if type == "pred":
        return 1
    bits, *lanes = re.findall(r"\d+", type)
    return int(bits) * (2 if lanes else 1)


def number(text):
    """An int, or a NumPy float that keeps a hexadecimal literal's bits."""
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}", text):
        return np.uint32(int(text[2:], 16)).view(np.float32)
    if re.fullmatch(r"0[dD][0-9a-fA-F]{16}", text):
        return np.uint64(int(text[2:], 16)).view(np.float64)
    if re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", text):
        return np.float64(text)
    return int(text.removesuffix("U"), 0)


def parse(text, name):
    text = re.sub(r"//[^\n]*|/\*.*?\*/", lambda m: "\n" * m[0].count("\n"), text, flags=re.DOTALL)
    parser, line, position = _Parser(), 1, 0
    for match in STATEMENT.finditer(text.rstrip()):
        line += text.count("\n", position, match.start(1))
        position = match.start(1)
        statement = " ".join(match[1].split())
        try:
            parser.statement(statement, line)
        except ValueError as error:
            raise ParseError(f"line {line} `{statement}`: {error}") from None
    if parser.entry:
        raise ParseError(f"line {line}: the entry `{parser.entry.name}` does not end")
    if name not in parser.entries:
        raise ParseError(f"no entry is named `{name}`")
    return parser.entries[name]


class _Parser:
    def __init__(self):
        self.entries, self.entry, self.label = {}, None, None
        self.names = ChainMap()

    def statement(self, text, line):
        entry = self.entry
        if re.fullmatch(
            r'\.(version [\d.]+|target [\w, ]+|address_size 64|(file|loc) .*|pragma ".*";)', text
        ):
            return
        if match := VARIABLE.fullmatch(text.rstrip(",; ")):
            self.variable(**match.groupdict())
        elif entry is None:
            match = re.fullmatch(rf"(?:\.\w+ )?\.entry ({NAME}) ?\(", text)
            if not match:
                raise ValueError("unknown directive")
            self.entry = Entry(match[1], variables=list(self.names.values()))
            self.names = self.names.new_child()
            for name in SPECIALS:
                self.register(name, 32)
        elif text == "{":
            self.names = self.names.new_child()
        elif text == "}":
            self.names = self.names.parents
            if len(self.names.maps) == 2:  # the module's scope and the parameters' are left
                self.entries[entry.name], self.entry, self.names = entry, None, self.names.parents
        elif text == ")" or re.fullmatch(r"\.(minnctapersm|maxnreg) \d+", text):
            pass
        elif match := re.fullmatch(r"\.(maxntid|reqntid) (.*)", text):
            entry.bounds[match[1]] = (*map(int, match[2].split(",")), 1, 1)[:3]
        elif match := re.fullmatch(rf"\.reg ?\.(pred|{TYPE}) (.*);", text):
            for item in match[2].replace(" ", "").split(","):
                name, _, count = item.rstrip(">").partition("<")
                for suffix in range(int(count)) if count else [""]:
                    self.register(f"{name}{suffix}", width(match[1]))
        elif match := re.fullmatch(r"\.branchtargets (.*);", text):
            del entry.labels[self.label]
            entry.jump_tables[self.label] = match[1].replace(" ", "").split(",")
        elif re.fullmatch(f"{NAME}:", text):
            self.label = text[:-1]
            if self.label in entry.labels:
                raise ValueError("the label is defined twice")
            entry.labels[self.label] = len(entry.instructions)
        elif match := re.fullmatch(r"(?:@(\S+) )?([a-z][\w.:]*)(.*);", text):
            guard = self.operand(match[1]) if match[1] else None
            parts = re.findall(r"\{[^}]*\}|[^,]+", match[3].replace(" ", ""))
            operands = [self.operand(part) for part in parts]
            entry.instructions.append(Instruction(line, text, match[2], operands, guard))
        else:
            raise ValueError("unknown directive")

    def register(self, name, bits):
        self.names[name] = Register(name, len(self.entry.registers), bits)
        self.entry.registers.append(self.names[name])

    def variable(self, linkage, space, type, name, count, values):
        item = width(type) // 8
        if (linkage == "extern") != (count == "") or (linkage == "extern" and space != "shared"):
            raise ValueError("only an unsized shared array can be external")
        data = b""
        for value in map(number, values.replace(" ", "").split(",") if values else []):
            if isinstance(value, int):
                data += (value % (1 << 8 * item)).to_bytes(item, "little")
            else:
                data += value.astype(f"f{item}").tobytes()
        self.names[name] = Variable(name, space, None if count == "" else item * int(count or 1), data)
        if self.entry:
            self.entry.variables.append(self.names[name])

    def operand(self, text):
        if text in self.names:
            return self.names[text]
        if text == "_":
            return None
        if text[0] == "{" or "|" in text:
            return [self.operand(part) for part in re.split("[,|]", text.strip("{}"))]
        if text[0] == "[":
            base, _, offset = text[1:-1].partition("+")
            return Address(self.operand(base), number(offset or "0"))
        if text[0] == "!":
            return Not(self.operand(text[1:]))
        if text[0] == "%":
            raise ValueError(f"unknown register {text}")
        if text == "WARP_SZ":
            return 32
        return text if re.fullmatch(NAME, text) else number(text)
