package aligned

import "slices"

// receiptTable has what an Auditor's Receipt last returned. It is under the same key as the task's batches, so the two
// move together.
const receiptTable = "__receipts"

// audit gives the restored receipts to the task. It reports false if the executor was stopped first.
func (t *boltTask) audit() bool {
	var restored []string
	for c := range t.sink.receipts.All() {
		restored = append(restored, c.Value)
		t.sink.receipts.Delete(c.Key, c.Sub)
	}
	slices.Sort(restored)
	var receipts [][]byte
	for _, r := range restored {
		receipts = append(receipts, []byte(r))
	}
	return !t.sink.commits || t.untilDone(t.bolt.Ctx, func() error { return t.Audit(t.bolt.Ctx, receipts) })
}

// storeReceipt changes the state only if the receipt has changed, so that a quiet topology stores no checkpoints.
func (t *boltTask) storeReceipt() error {
	receipt, err := t.Receipt()
	if err != nil {
		return err
	}
	if len(receipt) == 0 {
		t.sink.receipts.Delete(t.ownKey, nil)
	} else if stored, _ := t.sink.receipts.Get(t.ownKey, nil); stored != string(receipt) {
		t.sink.receipts.At(t.ownKey, nil).Value = string(receipt)
	}
	return nil
}
