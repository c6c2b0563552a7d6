/* Stands in for Qualcomm's libraries behind LiteRT's real plugin. It accepts every op and compiles nothing.
 * STAND_IN_REFUSES lists QNN op types. STAND_IN_COMPILE is "fail", "abort" or "silent". */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BACKEND_CREATE = 1, BUILD_ID = 4, VALIDATE = 7, CONTEXT_CREATE = 9, BINARY_SIZE = 11, BINARY = 12,
       GRAPH_CREATE = 15, FINALIZE = 19, LOG_CREATE = 25, DEVICE_CREATE = 40, FUNCTIONS = 200 };

typedef void (*Logger)(const char *, int, uint64_t, va_list);
struct Op { long version; const char *name, *package, *type; long rest[6]; };
struct Provider { uint32_t id; const char *name; uint32_t versions[6]; void *functions[FUNCTIONS]; };

static Logger logger;

static void complain(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  logger(format, 1, 0, arguments);
  va_end(arguments);
}

static int is_in(const char *variable, const char *word) {
  return getenv(variable) && strstr(getenv(variable), word);
}

static long succeed(void) { return 0; }
static long create(void *a, void *b, void **handle) { *handle = &logger; return 0; }
static long create_within(void *a, void *b, void *c, void **handle) { *handle = &logger; return 0; }
static long create_log(Logger given, int level, void **handle) { logger = given; *handle = &logger; return 0; }
static long build_id(const char **id) { *id = "v2.51.0.0"; return 0; }
static long binary_size(void *context, uint64_t *size) { *size = 8; return 0; }
static long binary(void *context, void *buffer, uint64_t size, uint64_t *written) { *written = 8; return 0; }

static long validate(void *backend, struct Op op) {
  if (!is_in("STAND_IN_REFUSES", op.type)) return 0;
  complain("<E> no %s today\n", op.type);
  complain("<E> and no end of line");
  return 3110;
}

static long finalize(void) {
  complain("<E> unexpected GraphHtpSettings option\n");
  if (is_in("STAND_IN_COMPILE", "abort")) abort();
  if (is_in("STAND_IN_COMPILE", "fail")) { complain("<E> the graph is too odd\n"); return 1002; }
  if (!is_in("STAND_IN_COMPILE", "silent"))
    puts("\n====== DDR bandwidth summary ======\nspill_bytes=1000\nfill_bytes=2000\n"
         "write_total_bytes=3000\nread_total_bytes=4000\n");
  return 0;
}

static struct Provider backend = {6, "stand-in", {2, 99, 0, 5, 99, 0}}, core = {0, "stand-in", {1, 99, 0}};
static struct Provider *backends[] = {&backend}, *cores[] = {&core};

long QnnInterface_getProviders(struct Provider ***list, uint32_t *count) {
  void **table = backend.functions;
  for (int slot = 0; slot < FUNCTIONS; slot++) table[slot] = succeed;
  table[BACKEND_CREATE] = table[DEVICE_CREATE] = create;
  table[CONTEXT_CREATE] = table[GRAPH_CREATE] = create_within;
  table[LOG_CREATE] = create_log;
  table[BUILD_ID] = build_id;
  table[VALIDATE] = validate;
  table[FINALIZE] = finalize;
  table[BINARY_SIZE] = binary_size;
  table[BINARY] = binary;
  *list = backends;
  *count = 1;
  return 0;
}

long QnnSystemInterface_getProviders(struct Provider ***list, uint32_t *count) {
  *list = cores;
  *count = 1;
  return 0;
}
