#pragma once

#include "samebits/argmax.h"
#include "samebits/dist.h"
#include "samebits/embedding.h"
#include "samebits/embedding_bag.h"
#include "samebits/fingerprint.h"
#include "samebits/md5.h"
#include "samebits/random.h"
#include "samebits/runtime.h"
#include "samebits/sample.h"
#include "samebits/topk.h"
