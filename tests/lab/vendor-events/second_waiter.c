// SPDX-License-Identifier: GPL-2.0
#define WAIT second_wait
#include "waiter.h"
