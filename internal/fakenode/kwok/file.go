package kwok

import (
	"encoding/json"
	"os"
)

// ReadConfig reads the JSON file that a controller process is started with.
func ReadConfig(path string) (config Config, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	err = json.Unmarshal(data, &config)
	return config, err
}
