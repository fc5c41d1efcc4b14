package ssh

import (
	"context"

	"handcar/store"
)

func (h *Host) StopSeen(ctx context.Context, seen store.Seen) error {
	return h.tell(ctx, "StopSeen", seen)
}
