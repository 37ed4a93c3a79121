#include <mutex>

#include "server/cpu/bitmap.h"
#include "server/cpu/operations.h"

namespace lookback::cpu {

void Run(const SurveyJob& job) {
  *job.survey = {};
  std::mutex mutex;
  ForEachBlock(job.rows, [&](u64, u64 first, u64 end) {
    Survey found;
    WithWidth(Width(job.column.type), [&]<class T>(T) {
      for (u64 row = first; row < end; ++row) job.Visit<T>(row, found);
    });
    const std::lock_guard lock(mutex);
    job.survey->ForEachField(found, Survey::Lower);
  });
}

}  // namespace lookback::cpu
