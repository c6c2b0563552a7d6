/* A delegate for the tests: float32 ADD, SUB and MUL of two tensors of one shape, through either ABI.
 *
 * It declares only the leading fields that it uses, so it builds without TFLite's headers.
 * Define EXTERNAL_ABI or STABLE_ABI. */

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ADD = 0, MUL = 18, SUB = 41, DELEGATE = 51, FLOAT32 = 1, RELU = 1, OK = 0, FAILED = 1 };

typedef struct { int size, data[]; } Ints;
typedef struct {
  int type;
  float *data;
  Ints *dims;
  float scale;
  int zero_point, allocation_type;
  size_t bytes;
  void *rest[8];
} Tensor;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *user_data; const int *activation; } Node;
typedef struct Context Context;
typedef struct {
  const char *name;
  int version;
  void *(*init)(Context *, const char *, size_t);
  void (*free)(Context *, void *);
  int (*prepare)(Context *, Node *), (*invoke)(Context *, Node *);
  void *async_kernel;
  int builtin_code, node_index;
  void *rest[16];
} Operator;
typedef struct {
  void *(*init)(Context *, const char *, size_t);
  void (*free)(Context *, void *);
  int (*prepare)(Context *, Node *), (*invoke)(Context *, Node *);
  void *profiling_string;
  int builtin_code;
  const char *custom_name;
  int version;
  Operator *opaque;
  void *rest[2];
} Registration;
typedef struct Delegate Delegate;
typedef struct {
  void *data;
  int (*prepare)(Context *, Delegate *, void *);
  void *buffer_handle_functions[3];
  int64_t flags;
} Builder;
struct Delegate {
  void *data;
  int (*prepare)(Context *, Delegate *);
  void *buffer_handle_functions[3];
  int64_t flags;
  Builder *builder;
  /* Ours. */
  Builder own_builder;
  char ops[64];
};
struct Context {
  size_t tensors_size;
  int (*get_plan)(Context *, Ints **);
  Tensor *tensors;
  void *impl, *resize;
  void (*report_error)(Context *, const char *, ...);
  void *add_tensors;
  int (*get_node)(Context *, int, Node **, Registration **);
  int (*replace)(Context *, Registration, const Ints *, Delegate *);
};
typedef struct {
  Delegate *delegate;
#ifdef STABLE_ABI
  void *data;
#endif
  Ints *nodes, *inputs, *outputs;
} Params;

typedef struct { int op, left, right, result; bool leaves, relu; } Step;
typedef struct { Delegate *delegate; int count; Step steps[]; } Kernel;

static void *kernel_init(Context *context, const char *buffer, size_t length) {
  const Params *params = (const Params *)buffer;
  Kernel *kernel = calloc(1, sizeof(Kernel) + params->nodes->size * sizeof(Step));
  kernel->delegate = params->delegate;
  for (; kernel->count < params->nodes->size; kernel->count++) {
    Node *node;
    Registration *registration;
    context->get_node(context, params->nodes->data[kernel->count], &node, &registration);
    Step step = {registration->builtin_code, node->inputs->data[0], node->inputs->data[1], node->outputs->data[0]};
    for (int i = 0; i < params->outputs->size; i++) step.leaves |= params->outputs->data[i] == step.result;
    step.relu = *node->activation == RELU;
    kernel->steps[kernel->count] = step;
  }
  return kernel;
}

static void kernel_free(Context *context, void *kernel) { free(kernel); }

static int kernel_prepare(Context *context, Node *node) { return OK; }

static int kernel_invoke(Context *context, Node *node) {
  const Kernel *kernel = node->user_data;
  if (strstr(kernel->delegate->ops, "fail_to_run")) {
    context->report_error(context, "the device was unplugged");
    return FAILED;
  }
  /* The runtime gives no memory to tensors that stay inside a partition. */
  float **inner = calloc(context->tensors_size, sizeof(float *));
  for (const Step *step = kernel->steps; step < kernel->steps + kernel->count; step++) {
    const float *a = inner[step->left] ? inner[step->left] : context->tensors[step->left].data;
    const float *b = inner[step->right] ? inner[step->right] : context->tensors[step->right].data;
    size_t bytes = context->tensors[step->result].bytes;
    float *result = inner[step->result] = malloc(bytes);
    for (size_t i = 0; i < bytes / sizeof(float); i++) {
      result[i] = step->op == ADD ? a[i] + b[i] : step->op == SUB ? a[i] - b[i] : a[i] * b[i];
      if (step->relu && result[i] < 0) result[i] = 0;
    }
    if (step->leaves) memcpy(context->tensors[step->result].data, result, bytes);
  }
  for (size_t i = 0; i < context->tensors_size; i++) free(inner[i]);
  free(inner);
  return OK;
}

static bool takes(const Delegate *delegate, const Context *context, const Node *node, int op) {
  const char *name = op == ADD ? "add" : op == SUB ? "sub" : op == MUL ? "mul" : NULL;
  if (!name || !strstr(delegate->ops, name)) return false;
  const Tensor *a = &context->tensors[node->inputs->data[0]], *b = &context->tensors[node->inputs->data[1]];
  return a->type == FLOAT32 && a->bytes == b->bytes && *node->activation <= RELU;
}

static int prepare(Context *context, Delegate *delegate) {
  if (strstr(delegate->ops, "crash")) {
    fputs("the driver gave up\n", stderr);
    abort();
  }
  Ints *plan;
  context->get_plan(context, &plan);
  Ints *taken = calloc(plan->size + 1, sizeof(int));
  for (int i = 0; i < plan->size; i++) {
    Node *node;
    Registration *registration;
    context->get_node(context, plan->data[i], &node, &registration);
    if (takes(delegate, context, node, registration->builtin_code)) taken->data[taken->size++] = plan->data[i];
  }
#ifdef STABLE_ABI
  Registration kernel = {.opaque = malloc(sizeof(Operator))}; /* The runtime frees it. */
  *kernel.opaque = (Operator){"Arithmetic", 1, kernel_init, kernel_free, kernel_prepare, kernel_invoke, NULL, DELEGATE, -1};
#else
  Registration kernel = {kernel_init, kernel_free, kernel_prepare, kernel_invoke, NULL, DELEGATE, "Arithmetic", 1};
#endif
  int status = context->replace(context, kernel, taken, delegate);
  free(taken);
  return status;
}

static Delegate *new_delegate(const char *ops) {
  Delegate *delegate = calloc(1, sizeof(Delegate));
  snprintf(delegate->ops, sizeof delegate->ops, "%s", ops ? ops : "add sub mul");
  return delegate;
}

#ifdef EXTERNAL_ABI

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*report)(const char *)) {
  const char *ops = NULL;
  for (size_t i = 0; i < count; i++) {
    fprintf(stderr, "option %s=%s\n", keys[i], values[i]);
    if (!strcmp(keys[i], "ops")) ops = values[i];
    if (!strcmp(keys[i], "device")) {
      report("there is no such device");
      return NULL;
    }
  }
  Delegate *delegate = new_delegate(ops);
  delegate->prepare = prepare;
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }

#endif
#ifdef STABLE_ABI

enum { CACHING_SETTINGS = 14, MODEL_TOKEN = 1, NEURON_SETTINGS = 16, PRIORITY = 1, COMPILE_OPTIONS = 7 };

/* A flatbuffer table's field, or NULL. */
static const char *field(const char *table, int slot) {
  if (!table) return NULL;
  const uint16_t *offsets = (const uint16_t *)(table - *(const int32_t *)table);
  return 4 + 2 * slot < offsets[0] && offsets[2 + slot] ? table + offsets[2 + slot] : NULL;
}

static const char *follow(const char *offset) { return offset ? offset + *(const uint32_t *)offset : NULL; }

static int prepare_opaque(Context *context, Delegate *delegate, void *data) { return prepare(context, delegate); }

/* The model token lists the ops to take. */
static Delegate *create(const char *settings) {
  const char *neuron = follow(field(settings, NEURON_SETTINGS));
  const char *priority = field(neuron, PRIORITY), *options = follow(field(neuron, COMPILE_OPTIONS));
  if (priority) fprintf(stderr, "priority %d\n", *(const int32_t *)priority);
  for (uint32_t i = 0; options && i < *(const uint32_t *)options; i++)
    fprintf(stderr, "compile option %u: %s\n", i, follow(options + 4 + 4 * i) + 4);
  const char *token = follow(field(follow(field(settings, CACHING_SETTINGS)), MODEL_TOKEN));
  Delegate *delegate = new_delegate(token ? token + 4 : NULL);
  delegate->own_builder.prepare = prepare_opaque;
  delegate->builder = &delegate->own_builder;
  return delegate;
}

static const struct { Delegate *(*create)(const char *); void (*destroy)(void *); void *get_errno; } plugin = {create, free};
const struct { const char *abi, *name, *version; const void *plugin; } TFL_TheStableDelegate = {"1.0.0", "arithmetic", "0.1", &plugin};

#endif
