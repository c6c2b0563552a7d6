/* XNNPACK's C interface, as libLiteRt exports it on Windows. The test supplies the delegate behind it. */
#include <stdbool.h>
#include <stdint.h>

typedef struct {
  int32_t threads;
  uint32_t runtime_flags, flags;
  void *shared_cache;
  bool variable_ops;
  const char *cache_path;
  int cache_descriptor;
  void *cache_provider;
  bool lock_cache;
} Options;

void *(*on_create)(int threads, unsigned flags, const char *cache_path, int cache_descriptor);
void (*on_delete)(void *delegate);

Options TfLiteXNNPackDelegateOptionsDefault(void) { return (Options){.flags = 3, .cache_descriptor = -1}; }

void *TfLiteXNNPackDelegateCreate(const Options *options) {
  if (options->runtime_flags || options->shared_cache || options->cache_provider || options->lock_cache) return 0;
  return on_create(options->threads, options->flags, options->cache_path, options->cache_descriptor);
}

void TfLiteXNNPackDelegateDelete(void *delegate) { on_delete(delegate); }
