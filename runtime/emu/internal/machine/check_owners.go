package machine

import "math"

const (
	runBytes   = 32
	runsInPage = 128
	several    = math.MaxUint32
)

// ownedRun says which of some bytes were stored, and by whom.
type ownedRun struct{ owner, stored uint32 }

// owners remembers who last stored each byte. An owner is one more than a workgroup's number.
type owners struct {
	pages  map[uint64]*[runsInPage]ownedRun
	shared map[uint64]*[runBytes]uint32 // for the runs of several owners
}

func newOwners() owners {
	return owners{map[uint64]*[runsInPage]ownedRun{}, map[uint64]*[runBytes]uint32{}}
}

// claim takes some bytes of one run. It returns another owner of one of them, if any, and that byte.
func (o owners) claim(address uint64, size int, owner uint32) (other uint32, at uint64) {
	index, first := address/runBytes, int(address%runBytes)
	page := o.pages[index/runsInPage]
	if page == nil {
		page = new([runsInPage]ownedRun)
		o.pages[index/runsInPage] = page
	}
	run := &page[index%runsInPage]
	if run.owner == 0 || run.owner == owner {
		run.owner, run.stored = owner, run.stored|uint32(ones(size))<<first
		return 0, 0
	}
	if run.owner != several {
		bytes := new([runBytes]uint32)
		for b := range lanesOf(uint64(run.stored)) {
			bytes[b] = run.owner
		}
		o.shared[index], run.owner = bytes, several
	}
	bytes := o.shared[index][first : first+size]
	for b, earlier := range bytes {
		if other == 0 && earlier != 0 && earlier != owner {
			other, at = earlier, address+uint64(b)
		}
		bytes[b] = owner
	}
	return other, at
}
