package state

// Condition is a user's question about an object. It is safe for concurrent use.
type Condition struct{ test *expression[bool] }

// CompileCondition compiles CEL over self, with the same functions as the rules.
func CompileCondition(expression string) (*Condition, error) {
	test, err := compile[bool](expression, true)
	if err != nil {
		return nil, err
	}
	return &Condition{test: test}, nil
}

// Holds evaluates the condition. An error, such as an absent field, comes with
// false: a wait should go on, and show the error if it runs out of time.
func (c *Condition) Holds(object map[string]any) (bool, error) { return c.test.eval(bind(object)) }

// String returns the expression as it was written.
func (c *Condition) String() string { return c.test.source }
