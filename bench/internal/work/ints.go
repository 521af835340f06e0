package work

// IntKeys is the number of keys in the in-memory rows.
const IntKeys = 1024

// Triple is the first step of the chain.
func Triple(n int) int { return n * 3 }

// Even is its filter.
func Even(n int) bool { return n%2 == 0 }

// Increment is its last step.
func Increment(n int) int { return n + 1 }

// IntKey returns an element's key.
func IntKey(n int) int { return n & (IntKeys - 1) }

// CheckChain is [Job.Check] for the chain, whose results are 1, 7, 13 and so on.
func (j *Job) CheckChain(r Report) error {
	n := (j.Records + 1) / 2
	return r.check(n, 3*n*(n-1)+n, j.Order)
}

// A Digest sums up a stream of ints for a nanosecond or two each. One goroutine uses it.
type Digest struct {
	count, sum, disordered int
	mask                   int
	latest                 [IntKeys]int
}

// NewDigest returns a digest that looks for breaches of order.
func NewDigest(order Order) *Digest {
	if order == InOrder {
		return &Digest{}
	}
	return &Digest{mask: IntKeys - 1}
}

// Add takes the next result, and returns it.
func (d *Digest) Add(n int) int {
	d.count++
	d.sum += n
	latest := &d.latest[n&d.mask]
	if n < *latest {
		d.disordered++
	}
	*latest = n
	return n
}

// Report returns the results. A repeat that hides a loss shows in Sum, not in Distinct.
func (d *Digest) Report() Report {
	return Report{Handled: d.count, Distinct: d.count, Sum: d.sum, Disordered: d.disordered}
}
