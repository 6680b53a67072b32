package control

import "time"

// BlobGrace is how long a worker may count on a blob that it has stored and not yet committed, whatever becomes
// of the checkpoint that it was stored for. After that, the worker must store it again to use it in another.
const BlobGrace = 30 * time.Second
