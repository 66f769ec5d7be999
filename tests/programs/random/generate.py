"""Writes a program of random kernels. operations.cuh explains what it does.

Usage: generate.py OUTPUT SEED COUNT
"""

import random
import sys
from pathlib import Path

TYPES = ["u32", "s32", "u64", "s64"]
NARROW = ["uint8_t", "int8_t", "uint16_t", "int16_t", "bool"]
CONSTANTS = [0, 1, 2, 3, 7, 10, 31, 32, 255, 1000, 0x7FFFFFFF, 1 << 31, 0xFFFFFFFF, 1 << 32]
CONSTANTS += [-1, -2, -100, -(1 << 31), 1 << 40, (1 << 63) - 1, 1 << 63]
UNARY = ["negated", "magnitude", "leading_zeros", "ones", "reversed", "first_set", "~"]
BINARY = ["sum", "difference", "product", "high_product", "least", "greatest", "shifted_left"]
BINARY += ["shifted_right", "rotated", "quotient", "rest", "sum", "difference", "product"]
TERNARY = ["permuted", "distance_plus", "bit_field", "dot_product", "wide_sum"]
REAL = ["real_sum", "real_product", "real_quotient", "real_fused", "real_least", "real_root"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


class Function:
    def __init__(self, chance):
        self.chance = chance
        self.names = [f"in[{i}]" for i in range(4)]

    def leaf(self):
        if self.chance.random() < 0.2:
            return f"{self.chance.choice(CONSTANTS) % (1 << 64):#x}ULL"
        return self.chance.choice(self.names[-6:] + self.names)

    def condition(self, depth):
        kind, relation = self.chance.choice(TYPES), self.chance.choice(COMPARISONS)
        if self.chance.random() < 0.15:
            real = self.chance.choice(["float", "double"])
            return f"({self.real(real, depth)} {relation} {self.real(real, depth)})"
        test = f"({self.value(kind, depth)} {relation} {self.value(kind, depth)})"
        if depth > 0 and self.chance.random() < 0.4:
            return f"({test} {self.chance.choice(['&&', '||', '!='])} {self.condition(depth - 1)})"
        return test

    def real(self, kind, depth):
        if depth <= 0 or self.chance.random() < 0.3:
            return f"{kind}({self.value(self.chance.choice(TYPES), 0)})"
        roll = self.chance.random()
        if roll < 0.1:
            return f"{kind}({self.chance.choice([0.5, -3.25, 1e10, 1e-30, 0.1])})"
        if roll < 0.2:
            return f"{kind}({self.real(self.chance.choice(['float', 'double']), depth - 1)})"
        if roll < 0.4:
            name = self.chance.choice(["floor", "ceil", "trunc", "rint", "fabs", "-"])
            return f"{kind}({name}({self.real(kind, depth - 1)}))"
        operands = ", ".join(self.real(kind, depth - 1) for _ in range(2))
        return f"{self.chance.choice(REAL)}({operands})"

    def value(self, kind, depth):
        def operands(count):
            return [self.value(kind, depth - 1) for _ in range(count)]

        pick = self.chance.choice
        forms = [
            (3, lambda: self.value(pick(TYPES), depth - 1)),
            (1, lambda: f"{pick(NARROW)}({operands(1)[0]})"),
            (2, lambda: f"{pick(UNARY)}({operands(1)[0]})"),
            (9, lambda: f"{pick(BINARY)}({', '.join(operands(2))})"),
            (3, lambda: f" {pick('&|^')} ".join(operands(2))),
            (1, lambda: f"{pick(TERNARY)}({', '.join(operands(3))})"),
            (2, lambda: f"{self.condition(depth - 1)} ? {' : '.join(operands(2))}"),
            (2, lambda: f"whole<{kind}>({self.real(pick(['float', 'double']), depth)})"),
        ]
        if depth <= 0:
            return f"{kind}({self.leaf()})"
        weights, makers = zip(*forms, strict=True)
        return f"{kind}({self.chance.choices(makers, weights)[0]()})"

    def statement(self, number):
        kind, name, roll = self.chance.choice(TYPES), f"v{number}", self.chance.random()
        text = f"{kind} {name} = {self.value(kind, 2)};"
        self.names.append(name)
        update = f"{name} = {self.value(kind, 2)};"
        if roll < 0.15:
            text += f" if {self.condition(1)} {update}"
        elif roll < 0.3:
            text += f" for (u32 i = {self.value('u32', 0)} % 5; i > 0; --i) {{ {update}"
            text += f" if {self.condition(0)} break; }}"
        elif roll < 0.36:
            cases = (f"case {i}: {name} = {self.value(kind, 1)}; break;" for i in range(6))
            text += f" switch ({self.value('u32', 0)} % 7) {{ {' '.join(cases)} }}"
        elif roll < 0.42:
            items = ", ".join(self.value(kind, 0) for _ in range(9))
            text += f" {kind} t{number}[] = {{{items}}}; {name} = t{number}[u32({name}) % 9];"
        elif roll < 0.48:
            text += f" {name} = {kind}(called(u64({name}), {self.value('u32', 0)} % 4));"
        return f"    {text}\n    hash = hash * 1099511628211ULL + u64({name});\n"


def main(output, seed, count):
    chance = random.Random(seed)
    text = '#include "operations.cuh"\n\n'
    for number in range(count):
        function = Function(chance)
        text += (
            f"struct Case{number} {{\n  static BOTH u64 of(const u64* in) {{\n    u64 hash = 0;\n"
        )
        text += "".join(function.statement(i) for i in range(8)) + "    return hash;\n  }\n};\n"
    launches = "".join(f"  launch<Case{number}>({seed + number});\n" for number in range(count))
    output.write_text(f"{text}\nint main() {{\n{launches}}}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
