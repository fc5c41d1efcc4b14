package store

import "time"

// Time is an instant in microseconds since 1970, or zero for one that has not come. In JSON it is
// RFC 3339 of fixed width, which sorts as text, or null.
type Time int64

// Now is the present instant.
func Now() Time { return Time(time.Now().UnixMicro()) }

// Time converts to the standard type.
func (t Time) Time() time.Time { return time.UnixMicro(int64(t)) }

// Add returns the instant d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return t.Time().UTC().AppendFormat(make([]byte, 0, 32), `"2006-01-02T15:04:05.000000Z"`), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Time) UnmarshalJSON(data []byte) error {
	var parsed time.Time
	if err := parsed.UnmarshalJSON(data); err != nil || parsed.IsZero() {
		return err
	}
	*t = Time(parsed.UnixMicro())
	return nil
}
