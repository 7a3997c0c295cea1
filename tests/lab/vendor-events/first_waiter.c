// SPDX-License-Identifier: GPL-2.0
#define WAIT first_wait
#include "waiter.h"
