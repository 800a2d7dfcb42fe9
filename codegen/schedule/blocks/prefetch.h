#pragma once

#include "codegen/schedule/blocks/site.h"

namespace quorem::codegen {

/// Whether `array` will not be found in a core's own caches.
bool is_far(Workspace& workspace, int array);

/// How many elements further on `address` will be a few blocks after the one at `site`. Zero if
/// fetching them now would not pay.
int64_t lookahead(const Site& site, int array, const Index& address);

/// Fetches the line of `address`, unless the site has done so.
void prefetch(Site& site, int memory, const Index& address);

/// Fetches what the site's blocking lists.
void prefetch_listed(Site& site);

}  // namespace quorem::codegen
