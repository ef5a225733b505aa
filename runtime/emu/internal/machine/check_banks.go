package machine

import "slices"

// bankModel gives the sets of lanes that an LDS access serves together, and the number
// of banks that they share.
type bankModel func(bytes int, write bool) (phases []uint64, banks uint64)

// inTurn serves 128 bytes of consecutive lanes at a time; it is indexed by words less one.
var inTurn = [4][]uint64{runs(32), runs(16), runs(8), runs(8)}

func runs(length int) (phases []uint64) {
	for first := 0; first < 64; first += length {
		phases = append(phases, ones(length)<<first)
	}
	return phases
}

func plainBanks(bytes int, _ bool) ([]uint64, uint64) { return inTurn[(bytes-1)/4], 32 }

var (
	cdnaWideReads  = []uint64{0x00f0000f, 0x000f00f0, 0xf0000f00, 0x0f00f000, 0x00f0000f << 32, 0x000f00f0 << 32, 0xf0000f00 << 32, 0x0f00f000 << 32}
	cdna4WideReads = []uint64{0x0ff0f00f, 0xf00f0ff0, 0x0ff0f00f << 32, 0xf00f0ff0 << 32}
)

func cdnaBanks(bytes int, write bool) ([]uint64, uint64) {
	if bytes > 8 && !write {
		return cdnaWideReads, 32
	}
	return plainBanks(bytes, write)
}

func cdna4Banks(bytes int, write bool) ([]uint64, uint64) {
	switch {
	case write || bytes < 8:
		return plainBanks(bytes, write)
	case bytes == 8:
		return inTurn[0], 64
	}
	return cdna4WideReads, 64
}

type bankCycles struct{ phases, conflicts int64 }

func (c *watch) countBanks(a *access, write bool) {
	total, cycles := &c.audit.cycles[c.at.index], c.kernel.arch.banks.cycles(a, write)
	total.phases += cycles.phases
	total.conflicts += cycles.conflicts
}

func (m bankModel) cycles(a *access, write bool) (cycles bankCycles) {
	phases, banks := m(a.bytes, write)
	words := ones((a.bytes + 3) / 4)
	for _, lanes := range phases {
		if lanes &= a.lanes; lanes == 0 {
			continue
		}
		cycles.phases++
		var busy, shared uint64
		for lane := range lanesOf(lanes) {
			first := a.address[lane] / 4 & (banks - 1)
			wanted := (words<<first | words>>(banks-first)) & ones(int(banks))
			busy, shared = busy|wanted, shared|busy&wanted
		}
		if shared != 0 {
			cycles.conflicts += int64(busiestBank(a, lanes, banks) - 1)
		}
	}
	return cycles
}

// busiestBank returns the most distinct words that some lanes ask of one bank.
func busiestBank(a *access, lanes, banks uint64) (most int) {
	var asked [64][32]uint16
	var counts [64]int
	for lane := range lanesOf(lanes) {
		for i := range uint64(a.bytes+3) / 4 {
			word := a.address[lane]/4 + i
			if bank := word & (banks - 1); !slices.Contains(asked[bank][:counts[bank]], uint16(word)) {
				asked[bank][counts[bank]] = uint16(word)
				counts[bank]++
				most = max(most, counts[bank])
			}
		}
	}
	return most
}

// handInBanks moves the counts to the launch's ledger.
func (a *audit) handInBanks() {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, cycles := range a.cycles {
		if cycles.phases > 0 {
			l.banks[i] = bankCycles{l.banks[i].phases + cycles.phases, l.banks[i].conflicts + cycles.conflicts}
		}
	}
	clear(a.cycles)
}
