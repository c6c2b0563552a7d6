"""A model's bytes as C source, in the ways that tools and people write it."""


def rows(data, spell="0x{:02x}".format, end=",\n"):
    items = list(map(spell, bytes(data)))
    return end.join("  " + ", ".join(items[at : at + 12]) for at in range(0, len(items), 12))


def xxd(data, name="g_model"):
    return f"unsigned char {name}[] = {{\n{rows(data)}\n}};\nunsigned int {name}_len = {len(data)};\n"


FORMS = {
    "xxd": xxd,
    "CR line ends": lambda data: f"// A model\n{xxd(data)}".replace("\n", "\r"),
    "xxd from a pipe": lambda data: rows(data) + "\n",
    "generate_cc_arrays": lambda data: (
        '#include <cstdint>\n\n#include "a//b/*.h"\n\nalignas(16) const unsigned char g_model[] = {'
        + ",".join(map(hex, bytes(data)))
        + "};\n"
    ),
    "an Arduino header": lambda data: (
        "/* Müller's model {1, 2} */\n#ifndef M_H\n#define M_H\n#define ALIGN __attribute__((aligned(4)))\n"
        f'const char* labels[] = {{"no", "}}"}};\nconst float mean[2] = {{0.5f, 1e-3}};\nnamespace ml {{\n'
        f"[[maybe_unused]] static const uint8_t g_model [{len(data)}] PROGMEM ALIGN =\n{{\n"
        + rows(data, "0X{:02X}U".format, ", // 0x00, 0x01\n")
        + ",\n};\n}\n#endif\n"
    ).replace("\n", "\r\n"),
    "signed decimal": lambda data: (
        f"const int8_t g_model[]{{{rows(data, lambda byte: str(byte - 256 * (byte > 127)))}}};"
    ),
    "octal, with casts": lambda data: f"char g_model[] = {{{rows(data, '(char) 0{:o}'.format)}}};",
    "std::array": lambda data: f"std::array<uint8_t, {len(data)}> g_model = {{{{{rows(data)}}}}};",
}
