#include "server/daemon.h"

int main(int argc, char** argv) {
  return lookback::RunDaemon(argc, argv, [](lookback::Backend&) {});
}
